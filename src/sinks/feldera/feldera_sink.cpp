#include "sinks/feldera/feldera_sink.h"

#include <fmt/core.h>

#include "core/text.h"
#include "os/log.h"
#include "sinks/feldera/feed.h"
#include "sinks/feldera/feldera_copy.h"
#include "sinks/feldera/matching.h"

namespace tidemark {
namespace {

using namespace feldera;

// Each table that is fed over HTTP takes one of the pipeline's endpoint slots, for good.
constexpr std::size_t kMostTables = 100;

std::string read_api_url(const Setting& url) {
  std::string_view text = url.string();
  text.remove_prefix(text.find('+') + 1);
  while (text.ends_with('/')) text.remove_suffix(1);
  const auto host = text.find("://") + 3;
  const auto name = text.rfind('/') + 1;
  if (text.find('@') != std::string_view::npos) {
    url.reject("holds credentials", "move them to the sink's token");
  }
  if ((!text.starts_with("http://") && !text.starts_with("https://")) || name <= host + 1 ||
      text.find_first_of("?# ") != std::string_view::npos || !net::is_header_value(text)) {
    url.reject("is not a Feldera pipeline",
               "write feldera+http://HOST:PORT/PIPELINE, or with https");
  }
  return fmt::format("{}v0/pipelines/{}", text.substr(0, name), percent_encode(text.substr(name)));
}

Endpoint read_endpoint(const Setting& url, const Setting& section) {
  Endpoint endpoint{read_api_url(url)};
  const auto add_header = [&](std::string_view key, std::string_view lead) {
    const Setting* const setting = section.find(key);
    if (setting == nullptr) return;
    const std::string_view value = trim(setting->string());
    if (value.empty() || !net::is_header_value(value)) {
      setting->reject("is empty or holds a control character", "correct it");
    }
    endpoint.http.headers.push_back(fmt::format("{}{}", lead, value));
  };
  add_header("token", "Authorization: Bearer ");
  add_header("tenant", "Feldera-Tenant: ");
  if (const auto* s = section.find("ca_file")) endpoint.http.ca_file = s->string();
  if (const auto* s = section.find("timeout")) {
    endpoint.timeout = s->duration(std::chrono::milliseconds{100});
  }
  return endpoint;
}

// By today's catalog. In the stream the same faults are judged change by change.
void check_table(const SinkTable& table, const InputTable& target, const SinkContext& context,
                 bool nonfinite_as_null) {
  const TableEncoder encoder{table.shape, target, nonfinite_as_null};
  const std::string name = display_identifier(target.name.text);
  if (!target.has_key()) {
    if (!context.require_primary_key) return;
    throw StopError{
        fmt::format("Feldera table {} has no PRIMARY KEY, so a replay would add its rows twice",
                    name),
        "declare one, as `tidemark feldera-sql` does"};
  }
  if (table.shape->deferrable_key) {
    throw StopError{fmt::format("the primary key of {} is deferrable, so swapping two keys would "
                                "lose a row of Feldera table {}",
                                table.shape->name.text(), name),
                    "make that key NOT DEFERRABLE"};
  }
  if (const auto problem = encoder.identity_problem()) throw StopError{*problem};
}

class FelderaSink final : public Sink {
 public:
  FelderaSink(const Setting& url, const Setting& section)
      : url_{url.string()}, endpoint_{read_endpoint(url, section)} {
    while (url_.ends_with('/')) url_.pop_back();
    options_.timeout = endpoint_.timeout;
    section.read_flag("transactions", options_.transactions);
    section.read_choice("nonfinite", options_.nonfinite_as_null, {"stop", "null"});
  }

  [[nodiscard]] std::string destination() const override { return url_; }
  [[nodiscard]] SinkCapabilities capabilities() const override {
    return {.mirrors_tables = true, .hides_replays = options_.transactions};
  }

  SinkStatus open(const SinkContext& context) override {
    if (context.tables.size() > kMostTables) {
      throw UsageError{
          fmt::format("a Feldera pipeline takes at most {} tables over HTTP, and this sink has {}",
                      kMostTables, context.tables.size()),
          "narrow the sink's tables"};
    }
    options_.scratch_dir = context.scratch_dir;
    // The incarnation first: a program read afterwards is either its own, or found out later.
    api_ = std::make_unique<Api>(endpoint_, context.stop);
    inputs_ = api_->input_tables();
    const std::vector<std::size_t> indexes = match_tables(context.tables, inputs_);
    for (std::size_t i = 0; i < indexes.size(); ++i) {
      check_table(context.tables[i], inputs_[indexes[i]], context, options_.nonfinite_as_null);
      targets_[context.tables[i].shape->id] = &inputs_[indexes[i]];
    }
    return {.incarnation = api_->incarnation()};
  }

  void start(const SinkSession& session) override {
    api_->stop_on(session.stop);
    feed_ = std::make_unique<Feed>(*api_, targets_, options_, session);
    options_.after_abandoned_request = false;
  }

  void write(Delivery delivery) override { feed_->write(delivery); }
  std::optional<Instant> advance() override { return feed_->advance(); }

  void close() noexcept override {
    if (api_ && api_->abandoned_a_request()) options_.after_abandoned_request = true;
    if (feed_ && feed_->in_transaction()) {
      log::write(
          log::Level::Warning,
          "leaving a Feldera transaction open; its views stand still until Tidemark is back");
    }
    feed_.reset();
    targets_.clear();
    api_.reset();
  }

  [[nodiscard]] std::unique_ptr<TableCopy> read_back(const SinkContext& context,
                                                     const SinkTable& table) const override {
    return read_input_table(endpoint_, table, options_.nonfinite_as_null, context);
  }

 private:
  std::string url_;
  Endpoint endpoint_;
  FeedOptions options_;

  std::unique_ptr<Api> api_;
  std::vector<InputTable> inputs_;
  std::map<TableId, const InputTable*> targets_;
  std::unique_ptr<Feed> feed_;
};

}  // namespace

std::unique_ptr<Sink> make_feldera_sink(const Setting& url, const Setting& section) {
  return std::make_unique<FelderaSink>(url, section);
}

}  // namespace tidemark
