#include "sinks/search/search_sink.h"

#include <fmt/core.h>

#include <algorithm>

#include "sinks/admission.h"
#include "sinks/keyed/keyed_rows.h"
#include "sinks/search/abandoned_indexes.h"
#include "sinks/search/bulk.h"
#include "sinks/search/index_copy.h"
#include "sinks/search/index_name.h"
#include "sinks/search/mappings.h"
#include "sinks/search/preflight.h"
#include "sinks/search/table_indexes.h"
#include "sinks/search/written_indexes.h"

namespace tidemark {
namespace {

using namespace search;

// For an index that is about to be replaced because its fields refuse today's values.
class IgnoredRejects final : public Rejects {
 public:
  void reject(const Event& /*event*/, const RowRefused& /*refusal*/) override {}
  [[nodiscard]] bool sets_rows_aside() const override { return true; }
  void sync() override {}
};

class SearchSink final : public Sink {
 public:
  SearchSink(const Setting& url, const Setting& section)
      : sink_name_{section.key()},
        target_{read_http_target(url, section, url.string().substr(0, url.string().find('+') + 1),
                                 "opensearch+https://USER:PASSWORD@HOST:9200")} {
    target_.url.drop_last_slash();
    if (!target_.url.query.empty()) url.reject("has a query string", "remove it");
    target_.options.token_lead = "Authorization: ApiKey ";
    if (const auto* s = section.find("api_key")) {
      if (!net::is_header_value(s->nonempty_string()))
        s->reject("holds a control character", "correct it");
      if (target_.options.password_command.is_set())
        s->reject("is given beside password_command", "remove one of the two");
      target_.options.headers.push_back(target_.options.token_lead + s->string());
    }
    if (const auto* s = section.find("index"))
      index_form_ = TextTemplate::read(*s, {"database", "schema", "table"});
    section.read_choice("mappings", mappings_, {"dynamic", "source"});
    if (const auto* s = section.find("index_settings")) {
      for (const auto& [name, value] : s->leaves()) index_settings_[name] = value->scalar();
    }
    if (const auto* s = section.find("max_size")) max_size_ = s->size(kKiB, kGiB);
    if (const auto* s = section.find("timeout"))
      timeout_ = s->duration(std::chrono::milliseconds{100});
  }

  [[nodiscard]] std::string destination() const override {
    return fmt::format("opensearch+{} ({})", target_.url.base(), index_form_.text());
  }

  [[nodiscard]] SinkCapabilities capabilities() const override {
    return {.mirrors_tables = true, .shows_late = true, .rebuilds = true};
  }

  SinkStatus open(const SinkContext& context) override {
    cluster_ = std::make_unique<Cluster>(target_, timeout_, context.stop);
    SinkStatus status{.incarnation = "search", .contents = SinkStatus::Contents::Empty};
    std::map<std::string, TableName> sources;
    std::vector<std::pair<SinkTable, std::string>> held;
    status.unheld = admit_tables(context, [&](const SinkTable& table) {
      const Table& shape = *table.shape;
      require_unique_key(shape, "an index");
      require_field_names(shape);
      const std::string name = index_name(index_form_, table, context.database);
      if (const auto [first, is_new] = sources.emplace(name, shape.name); !is_new) {
        throw UsageError{
            fmt::format("duplicate destination: {} and {} would both be written to index {}",
                        first->second.text(), shape.name.text(), name),
            "give each its own name in rename, or put {schema} and {table} in index"};
      }
      held.emplace_back(table, name);
    });
    std::optional<Json> templates;
    std::set<std::string> recorded;
    for (const auto& [table, name] : held) {
      const Table& shape = *table.shape;
      const bool is_joined = !context.source_tables.contains(shape.name);
      const TableIndexes& indexes =
          tables_
              .try_emplace(shape.id,
                           TableIndexes::Setup{*cluster_, table.shape, name,
                                               claimant(context, table), mappings_, is_joined})
              .first->second;
      const Index& index = indexes.live().index;
      if (!index.exists()) {
        if (!templates) templates = read_templates(*cluster_);
        refuse_data_stream(*templates, name, shape);
        require_durability(index_settings_, name);
      }
      if (!context.new_tables.contains(shape.id)) recorded.insert(name);
      contents_[name] = {shape.name.text(), sink_name_, table.hidings};
      status.tables[shape.id] = indexes.status(context.rebuilds.contains(shape.id));
      if (index.has_been_claimed()) status.contents = SinkStatus::Contents::NotEmpty;
    }
    for (const SinkTable& former : context.renamed_away) {
      const std::string name = index_name(index_form_, former, context.database);
      if (sources.contains(name)) continue;
      abandoned_.add_former(
          former.shape,
          Index{*cluster_, name, {context.pipeline, context.source.name(), context.shared}});
    }
    written_ = WrittenIndexes{context.notes, target_.url.base(), std::move(recorded)};
    for (const SinkTable& table : context.tables)
      abandoned_.find_exposed(context, table, written_, contents_);
    text_ = DocumentText{tables_.empty() ? 0 : tables_.rbegin()->first + 1};
    return status;
  }

  // Beyond open(), this asks about what start() would find out by doing it.
  SinkStatus check(const SinkContext& context) override {
    close();
    SinkStatus status = open(context);
    for (auto& [id, table] : tables_) {
      Index& index = table.live().index;
      if (!index.exists()) index.imagine(preview_index(*cluster_, index.name(), index_settings_));
      require_privileges(*cluster_, index.name(), !index.exists());
      if (!status.tables.at(id).needs_rebuild) report_flaws(index, table.shape(), mappings_);
    }
    close();
    return status;
  }

  void check_start(const SinkContext& context, const Epoch& epoch,
                   const std::set<TableId>& /*replaced*/) override {
    close();
    open(context);
    for (auto& [id, table] : tables_) table.live().index.disown_namesakes_claim(epoch);
    close();
  }

  void start(const SinkSession& session) override {
    session_ = session;
    cluster_->stop_on(session.stop);
    bulk_ = std::make_unique<Bulk>(*cluster_, sink_name_, session, max_size_, mappings_);
    SinkSession lenient = session;
    lenient.rejects = &ignored_;
    outgoing_bulk_ = std::make_unique<Bulk>(*cluster_, sink_name_, lenient, max_size_, mappings_);
    for (auto& [id, table] : tables_) {
      Index& index = table.live().index;
      const std::string& name = index.name();
      const bool have_written = written_.contains(name);
      if (have_written && mappings_ != Mappings::Dynamic) index.delete_if_made_by_accident();
      index.claim(index_settings_, session.epoch, ceilings_[name], have_written);
      const auto rebuild = session.rebuilds.find(id);
      table.start(rebuild == session.rebuilds.end() ? "" : rebuild->second, index_settings_,
                  session.epoch);
      session.receipts->still_working();
    }
    written_.add(contents_);
    abandoned_.empty_former({*cluster_, *bulk_, *session_.receipts});
  }

  void write(Delivery delivery) override {
    for (const Event& event : delivery.events) {
      if (event.table != nullptr) session_.rejects->guard(event, [&] { add(event); });
    }
    bool was_interrupted = false;
    for (Bulk* const bulk : {bulk_.get(), outgoing_bulk_.get()}) {
      bulk->send();
      was_interrupted = bulk->was_interrupted() || was_interrupted;
    }
    if (was_interrupted) {
      for (auto& [id, table] : tables_) table.check();
    }
    session_.receipts->durable_through(delivery.id);
  }

  // Writing to an index that was deleted makes a new one without a word, so they are looked at in
  // turn. The new one has no claim, so a restart would notice too.
  std::optional<Instant> advance() override {
    if (tables_.empty() || Clock::now() < next_check_) return std::nullopt;
    auto next = tables_.upper_bound(last_checked_);
    if (next == tables_.end()) next = tables_.begin();
    last_checked_ = next->first;
    next->second.check();
    next_check_ =
        Clock::now() + std::max<Duration>(Duration{std::chrono::seconds{2}} / tables_.size(),
                                          std::chrono::milliseconds{200});
    return next_check_;
  }

  void show() override {
    for (auto& [id, table] : tables_) {
      const std::string& name = table.live().index.name();
      if (std::exchange(table.has_unseen_writes, false) && !refresh_index(*cluster_, name))
        throw RetryError{fmt::format("index {} has been deleted", name)};
    }
  }

  // An old index waits until now, so that trouble with it cannot keep hidden values in a live one.
  bool settle() override {
    written_.settle(contents_);
    abandoned_.empty_exposed({*cluster_, *bulk_, *session_.receipts}, tables_, written_);
    return true;
  }

  void finish_rebuild(TableId table) override { tables_.at(table).finish_rebuild(); }

  void close() noexcept override {
    bulk_.reset();
    outgoing_bulk_.reset();
    for (const auto& [id, table] : tables_) {
      const Index& index = table.live().index;
      ceilings_[index.name()] = std::max(ceilings_[index.name()], index.ceiling());
    }
    tables_.clear();
    abandoned_ = {};
    contents_.clear();
    cluster_.reset();
  }

  void drop(const SinkContext& context) override {
    std::set<std::string> names;
    admit_tables(context, [&](const SinkTable& table) {
      names.insert(index_name(index_form_, table, context.database));
    });
    Cluster cluster{target_, timeout_, context.stop};
    release_indexes(cluster, std::move(names), context.pipeline, context.source.name());
  }

  [[nodiscard]] std::string reservations() const override { return "its claim on its indexes"; }

  [[nodiscard]] std::unique_ptr<TableCopy> read_back(const SinkContext& context,
                                                     const SinkTable& table) const override {
    return read_index(std::make_unique<Cluster>(target_, timeout_, context.stop),
                      index_name(index_form_, table, context.database), claimant(context, table),
                      mappings_, table.shape);
  }

 private:
  [[nodiscard]] Claimant claimant(const SinkContext& context, const SinkTable& table) const {
    return {context.pipeline, context.source.name(), context.shared,
            context.new_tables.contains(table.shape->id), sink_name_};
  }

  static void refuse_data_stream(const Json& templates, const std::string& index,
                                 const Table& table) {
    const std::string culprit = data_stream_template(templates, index);
    if (culprit.empty()) return;
    throw StopError{
        fmt::format("the index of {} would be {}, which template {} reserves for a data stream",
                    table.name.text(), index, culprit),
        R"(choose a name outside its patterns in the sink, such as with index = "tidemark-{table}")"};
  }

  void add(const Event& event) {
    TableIndexes& table = tables_.at(event.table->id);
    table.has_unseen_writes = true;
    if (table.next() != nullptr) add(event, *table.next(), *bulk_);
    add(event, table.live(), table.is_outgrown() ? *outgoing_bulk_ : *bulk_);
  }

  void add(const Event& event, TableIndexes::Place& place, Bulk& bulk) {
    const Table& table = *event.table;
    Index& index = place.index;
    const std::int64_t version = index.version_of(event);
    if (event.op == Op::Truncate) {
      bulk.send();
      const std::int64_t newest = version + (event.seq == 0 && event.transaction->is_refresh()
                                                 ? Versions::kStepsBeforeChanges - 1
                                                 : 0);
      for_each_hit(*cluster_, index.name(), index.own_documents(), [&](const Hit& hit) {
        if (hit.version <= newest) bulk.remove({event, index.name(), hit.id, version});
      });
      return;
    }
    place.fields.follow(table);
    const auto action_on = [&](Row row) {
      write_document_id(table, row, id_);
      return Bulk::Action{event, index.name(), id_, version};
    };
    apply_by_key(
        event, *session_.source, [&](Row row) { bulk.remove(action_on(row)); },
        [&](Row row) { bulk.put(action_on(row), place.fields.document(row, text_)); });
  }

  std::string sink_name_;
  HttpTarget target_;
  TextTemplate index_form_{"{table}"};
  Mappings mappings_ = Mappings::Unset;
  // For an index that we create.
  Json index_settings_ = Json::object();
  std::size_t max_size_ = 4 * kMiB;
  Duration timeout_ = std::chrono::seconds{90};
  SinkSession session_;
  std::unique_ptr<Cluster> cluster_;
  std::unique_ptr<Bulk> bulk_;
  // For the live index of a table that is being rebuilt.
  std::unique_ptr<Bulk> outgoing_bulk_;
  IgnoredRejects ignored_;
  std::map<TableId, TableIndexes> tables_;
  AbandonedIndexes abandoned_;
  WrittenIndexes written_;
  // Of the live indexes, under today's rules.
  WrittenIndexes::Contents contents_;
  // By index, from earlier sessions. No scan shows the versions of deleted documents.
  std::map<std::string, std::int64_t> ceilings_;
  DocumentText text_{0};
  std::string id_;
  TableId last_checked_ = 0;
  Instant next_check_;
};

}  // namespace

std::unique_ptr<Sink> make_search_sink(const Setting& url, const Setting& section) {
  return std::make_unique<SearchSink>(url, section);
}

}  // namespace tidemark
