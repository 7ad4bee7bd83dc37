#include "sinks/search/search_sink.h"

#include <fmt/core.h>

#include "core/text.h"
#include "core/text_template.h"
#include "format/json_events.h"
#include "format/json_text.h"
#include "sinks/keyed/keyed_rows.h"
#include "sinks/search/bulk.h"
#include "sinks/search/documents.h"
#include "sinks/search/index.h"
#include "sinks/search/index_copy.h"

namespace tidemark {
namespace {

using namespace search;

bool is_index_name(std::string_view name) {
  return !name.empty() && name.size() <= 255 && net::is_header_value(name) &&
         name.find_first_of(R"(\/*?"<>|,#: )") == std::string_view::npos &&
         name.find_first_of("-_+.") != 0;
}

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
    section.read_choice("mappings", options_.mappings_from_source, {"dynamic", "source"});
    if (const auto* s = section.find("index_settings")) {
      for (const auto& [name, value] : s->leaves()) options_.settings[name] = value->scalar();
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
    for (const SinkTable& table : context.tables) {
      const Table& shape = *table.shape;
      require_unique_key(shape, "an index");
      const std::string name = index_name(table, context.database);
      if (const auto [first, is_new] = sources.emplace(name, shape.name); !is_new) {
        throw UsageError{
            fmt::format("duplicate destination: {} and {} would both be written to index {}",
                        first->second.text(), shape.name.text(), name),
            "give each its own name in rename, or put {schema} and {table} in index"};
      }
      const Index& index =
          lanes_
              .emplace(shape.id,
                       Lane{table.shape, Index{*cluster_, name, context.pipeline, options_}})
              .first->second.index;
      status.tables[shape.id] = {.lost = !index.is_ours(), .variant = name};
      if (index.has_been_claimed()) status.contents = SinkStatus::Contents::NotEmpty;
    }
    json_ =
        JsonEventEncoder{std::vector<std::string>(lanes_.empty() ? 0 : lanes_.rbegin()->first + 1)};
    return status;
  }

  void start(const SinkSession& session) override {
    session_ = session;
    cluster_->stop_on(session.stop);
    bulk_ = std::make_unique<Bulk>(*cluster_, sink_name_, session, max_size_);
    for (auto& [id, lane] : lanes_) {
      lane.index.claim(*lane.shape, session.epoch, ceilings_[lane.index.name()]);
      session.receipts->still_working();
    }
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

  [[nodiscard]] std::unique_ptr<TableCopy> read_back(const SinkContext& context,
                                                     const SinkTable& table) const override {
    return read_index(std::make_unique<Cluster>(target_, timeout_, context.stop),
                      index_name(table, context.database), table.shape);
  }

 private:
  struct Lane {
    std::shared_ptr<const Table> shape;
    Index index;
    // An earlier session may have written it too.
    bool has_unseen_writes = true;
  };

  [[nodiscard]] std::string index_name(const SinkTable& table, const std::string& database) const {
    const TableName& source = table.shape->name;
    std::string name = ascii_lower(index_form_.fill([&](std::size_t i) {
      const std::string& wanted = index_form_.names()[i];
      if (wanted == "table") return table.name().table;
      return wanted == "schema" ? source.schema : database;
    }));
    if (is_index_name(name)) return name;
    throw UsageError{
        fmt::format("{} is not a valid name for the index of {}", json_string(name), source.text()),
        "give the table another name in the sink's rename"};
  }

  void add(const Event& event) {
    const Table& table = *event.table;
    Lane& lane = lanes_.at(table.id);
    lane.has_unseen_writes = true;
    Index& index = lane.index;
    const std::int64_t version = index.version_of(event);
    if (event.op == Op::Truncate) {
      bulk_->send();
      const std::int64_t newest =
          version +
          (event.seq == 0 && event.transaction->is_refresh ? Versions::kStepsBeforeChanges - 1 : 0);
      for_each_hit(*cluster_, index.name(), false, [&](const Hit& hit) {
        if (hit.version >= Versions::kLowest && hit.version <= newest)
          bulk_->remove({event, index.name(), hit.id, version});
      });
      return;
    }
    index.follow(table);
    const auto action_on = [&](Row row) {
      write_document_id(table, row, id_);
      return Bulk::Action{event, index.name(), id_, version};
    };
    apply_by_key(
        event, *session_.source, [&](Row row) { bulk_->remove(action_on(row)); },
        [&](Row row) {
          document_.clear();
          json_.encode_row(table, row, document_);
          bulk_->put(action_on(row), document_.view());
        });
  }

  std::string sink_name_;
  HttpTarget target_;
  TextTemplate index_form_{"{table}"};
  IndexOptions options_;
  std::size_t max_size_ = 4 * kMiB;
  Duration timeout_ = std::chrono::seconds{90};
  SinkSession session_;
  std::unique_ptr<Cluster> cluster_;
  std::unique_ptr<Bulk> bulk_;
  std::map<TableId, Lane> lanes_;
  // By index, from earlier sessions. No scan shows the versions of deleted documents.
  std::map<std::string, std::int64_t> ceilings_;
  JsonEventEncoder json_{{}};
  std::string id_;
  Buffer document_;
  TableId last_checked_ = 0;
  Instant next_check_;
};

}  // namespace

std::unique_ptr<Sink> make_search_sink(const Setting& url, const Setting& section) {
  return std::make_unique<SearchSink>(url, section);
}

}  // namespace tidemark
