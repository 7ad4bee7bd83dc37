#include "sinks/search/search_sink.h"

#include <fmt/core.h>

#include "sinks/keyed/keyed_rows.h"
#include "sinks/search/bulk.h"
#include "sinks/search/index_copy.h"
#include "sinks/search/index_name.h"
#include "sinks/search/mappings.h"
#include "sinks/search/preflight.h"
#include "sinks/search/written_indexes.h"

namespace tidemark {
namespace {

using namespace search;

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
    return {.mirrors_tables = true, .shows_late = true};
  }

  SinkStatus open(const SinkContext& context) override {
    cluster_ = std::make_unique<Cluster>(target_, timeout_, context.stop);
    SinkStatus status{.incarnation = "search", .contents = SinkStatus::Contents::Empty};
    std::map<std::string, TableName> sources;
    std::optional<Json> templates;
    std::set<std::string> recorded;
    for (const SinkTable& table : context.tables) {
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
      const bool is_joined = !context.source_tables.contains(shape.name);
      const Index& index =
          lanes_
              .try_emplace(shape.id, table.shape, Index{*cluster_, name, claimant(context, table)},
                           mappings_, is_joined)
              .first->second.index;
      if (!index.exists()) {
        if (!templates) templates = read_templates(*cluster_);
        refuse_data_stream(*templates, name, shape);
        require_durability(index_settings_, name);
      }
      if (!context.new_tables.contains(shape.id)) recorded.insert(name);
      status.tables[shape.id] = {.lost = !index.is_ours(), .variant = name};
      if (index.has_been_claimed()) status.contents = SinkStatus::Contents::NotEmpty;
    }
    written_ = WrittenIndexes{context.notes, target_.url.base(), std::move(recorded)};
    text_ = DocumentText{lanes_.empty() ? 0 : lanes_.rbegin()->first + 1};
    return status;
  }

  // Beyond open(), this asks about what start() would find out by doing it.
  SinkStatus check(const SinkContext& context) override {
    close();
    SinkStatus status = open(context);
    for (auto& [id, lane] : lanes_) {
      Index& index = lane.index;
      if (!index.exists()) index.imagine(preview_index(*cluster_, index.name(), index_settings_));
      require_privileges(*cluster_, index.name(), !index.exists());
      report_flaws(index, *lane.shape, mappings_);
    }
    close();
    return status;
  }

  void check_start(const SinkContext& context, const Epoch& epoch,
                   const std::set<TableId>& /*replaced*/) override {
    close();
    open(context);
    for (auto& [id, lane] : lanes_) lane.index.disown_namesakes_claim(epoch);
    close();
  }

  void start(const SinkSession& session) override {
    session_ = session;
    cluster_->stop_on(session.stop);
    bulk_ = std::make_unique<Bulk>(*cluster_, sink_name_, session, max_size_, mappings_);
    std::set<std::string> claimed;
    for (auto& [id, lane] : lanes_) {
      const std::string& name = lane.index.name();
      const bool have_written = written_.contains(name);
      if (have_written && mappings_ != Mappings::Dynamic) lane.index.delete_if_made_by_accident();
      lane.index.claim(index_settings_, session.epoch, ceilings_[name], have_written);
      lane.fields.follow(*lane.shape);
      claimed.insert(name);
      session.receipts->still_working();
    }
    written_.add(claimed);
  }

  void write(Delivery delivery) override {
    for (const Event& event : delivery.events) {
      if (event.table != nullptr) session_.rejects->guard(event, [&] { add(event); });
    }
    bulk_->send();
    if (bulk_->was_interrupted()) {
      for (auto& [id, lane] : lanes_) lane.index.check();
    }
    session_.receipts->durable_through(delivery.id);
  }

  // Writing to an index that was deleted makes a new one without a word, so they are looked at in
  // turn. The new one has no claim, so a restart would notice too.
  std::optional<Instant> advance() override {
    if (lanes_.empty() || Clock::now() < next_check_) return std::nullopt;
    auto next = lanes_.upper_bound(last_checked_);
    if (next == lanes_.end()) next = lanes_.begin();
    last_checked_ = next->first;
    next->second.index.check();
    next_check_ =
        Clock::now() + std::max<Duration>(Duration{std::chrono::seconds{2}} / lanes_.size(),
                                          std::chrono::milliseconds{200});
    return next_check_;
  }

  void show() override {
    for (auto& [id, lane] : lanes_) {
      if (std::exchange(lane.has_unseen_writes, false) &&
          !refresh_index(*cluster_, lane.index.name()))
        throw RetryError{fmt::format("index {} has been deleted", lane.index.name())};
    }
  }

  void close() noexcept override {
    bulk_.reset();
    for (const auto& [id, lane] : lanes_) {
      std::int64_t& ceiling = ceilings_[lane.index.name()];
      ceiling = std::max(ceiling, lane.index.ceiling());
    }
    lanes_.clear();
    cluster_.reset();
  }

  void drop(const SinkContext& context) override {
    std::set<std::string> names;
    for (const SinkTable& table : context.tables)
      names.insert(index_name(index_form_, table, context.database));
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
  struct Lane {
    Lane(std::shared_ptr<const Table> table, Index its_index, Mappings mappings, bool is_joined)
        : shape{std::move(table)},
          index{std::move(its_index)},
          fields{index, mappings, is_joined} {}

    std::shared_ptr<const Table> shape;
    Index index;
    IndexFields fields;
    // An earlier session may have written it too.
    bool has_unseen_writes = true;
  };

  static Claimant claimant(const SinkContext& context, const SinkTable& table) {
    return {context.pipeline, context.source.name(), context.shared,
            context.new_tables.contains(table.shape->id)};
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
    const Table& table = *event.table;
    Lane& lane = lanes_.at(table.id);
    lane.has_unseen_writes = true;
    Index& index = lane.index;
    const std::int64_t version = index.version_of(event);
    if (event.op == Op::Truncate) {
      bulk_->send();
      const std::int64_t newest = version + (event.seq == 0 && event.transaction->is_refresh()
                                                 ? Versions::kStepsBeforeChanges - 1
                                                 : 0);
      for_each_hit(*cluster_, index.name(), index.own_documents(), [&](const Hit& hit) {
        if (hit.version <= newest) bulk_->remove({event, index.name(), hit.id, version});
      });
      return;
    }
    lane.fields.follow(table);
    const auto action_on = [&](Row row) {
      write_document_id(table, row, id_);
      return Bulk::Action{event, index.name(), id_, version};
    };
    apply_by_key(
        event, *session_.source, [&](Row row) { bulk_->remove(action_on(row)); },
        [&](Row row) { bulk_->put(action_on(row), lane.fields.document(row, text_)); });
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
  std::map<TableId, Lane> lanes_;
  WrittenIndexes written_;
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
