#include "sinks/feldera/feldera_sink.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "core/digest.h"
#include "core/text.h"
#include "os/log.h"
#include "os/wait.h"
#include "sinks/admission.h"
#include "sinks/feldera/fed_columns.h"
#include "sinks/feldera/feed.h"
#include "sinks/feldera/feldera_copy.h"
#include "sinks/feldera/matching.h"
#include "sinks/feldera/table_check.h"
#include "sinks/feldera/undo.h"
#include "sinks/http_settings.h"

namespace tidemark {
namespace {

using namespace feldera;

// Each table that is fed over HTTP takes one of the pipeline's endpoint slots, for good.
constexpr std::size_t kMostTables = 100;
// For undoing a transaction on the way out.
constexpr Duration kLongestWaitAtClose = std::chrono::seconds{10};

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
  read_http_options(section, endpoint.http);
  if (const auto* s = section.find("token");
      s != nullptr && endpoint.http.password_command.is_set())
    s->reject("is given beside password_command", "remove one of the two");
  if (const auto* s = section.find("timeout")) {
    endpoint.timeout = s->duration(std::chrono::milliseconds{100});
  }
  return endpoint;
}

void require_few_tables(std::size_t count) {
  if (count <= kMostTables) return;
  throw UsageError{
      fmt::format("a Feldera pipeline takes at most {} tables over HTTP, and this sink has more",
                  kMostTables),
      "narrow the sink's tables"};
}

// The tables that the program can hold, each with its target, and the rest.
struct FedTables {
  std::vector<SinkTable> tables;
  std::vector<const InputTable*> targets;
  std::map<TableId, Problem> unheld;
};

FedTables choose_fed_tables(const std::vector<InputTable>& inputs, const SinkContext& context,
                            Ownership& ownership, bool nonfinite_as_null) {
  FedTables fed;
  std::map<std::size_t, TableName> taken;
  fed.unheld = admit_tables(context, [&](const SinkTable& table) {
    const std::size_t index = match_table(table, inputs, taken);
    require_few_tables(taken.size() + 1);
    check_table(table, inputs[index], context, nonfinite_as_null);
    ownership.plan_columns(table, inputs[index]);
    taken.emplace(index, table.shape->name);
    fed.tables.push_back(table);
    fed.targets.push_back(&inputs[index]);
  });
  return fed;
}

// A key's spelling decides which DOUBLE Feldera holds, so rows that were sent under the shortest
// spelling could not be found again, and are loaded anew.
std::string variant_of(const InputTable& target) {
  const auto is_double_key = [](const Field& field) {
    return field.in_key && field.type.name == "DOUBLE";
  };
  return std::ranges::any_of(target.fields, is_double_key) ? "exact DOUBLE keys" : "";
}

SinkStatus status_of(const Api& api, const FedTables& fed, const Ownership& ownership,
                     const SinkContext& context) {
  SinkStatus status{.incarnation = api.incarnation(), .unheld = fed.unheld};
  const std::vector<const InputTable*>& targets = fed.targets;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const TableId id = fed.tables[i].shape->id;
    // A load has nothing to remove from a table with none of our rows, whoever else writes it.
    const bool may_hold_ours = ownership.may_hold_our_rows(*targets[i], api.latest_stats());
    status.tables[id] = {
        .variant = variant_of(*targets[i]),
        .shared = may_hold_ours && ownership.why_shared(*targets[i], api.latest_stats()),
        .has_other_writers = ownership.why_shared(*targets[i], api.latest_stats()).has_value(),
        .holds_none_of_ours = !may_hold_ours,
        .key = columns_feeding_key(*fed.tables[i].shape, *targets[i])};
    if (may_hold_ours && context.new_tables.contains(id))
      status.contents = SinkStatus::Contents::NotEmpty;
  }
  return status;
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
    Api& api = api_.emplace(endpoint(), context.stop);
    // Set first, so that close() undoes what a dead process left even if a table is refused.
    options_.scratch_dir = context.scratch_dir;
    options_.touched_keys_file = touched_keys_file(context);
    options_.has_standbys = context.has_standbys;
    Ownership& ownership = ownership_.emplace(url_, context);
    ownership.allow_for_strays(strays_);
    // After the incarnation: the program is either that process's own, or found out later.
    inputs_ = api.input_tables();
    const FedTables fed = inspect(api, inputs_, ownership, context);
    has_worked_ = true;
    api.trust_url();
    ownership.save();
    strays_.clear();
    for (std::size_t i = 0; i < fed.tables.size(); ++i)
      targets_[fed.tables[i].shape->id] = fed.targets[i];
    return status_of(api, fed, ownership, context);
  }

  SinkStatus check(const SinkContext& context) override { return rehearse(context, {}); }

  void check_start(const SinkContext& context, const Epoch& /*epoch*/,
                   const std::set<TableId>& replaced) override {
    if (!replaced.empty()) rehearse(context, replaced);
  }

  void start(const SinkSession& session) override {
    api_->stop_on(session.stop);
    require_lease_ = session.require_lease;
    feed_.emplace(*api_, inputs_, targets_, *ownership_, options_, session).recover();
    options_.after_abandoned_request = false;
  }

  void write(Delivery delivery) override { feed_->write(delivery); }
  std::optional<Instant> advance() override { return feed_->advance(); }

  // Whether another session will follow is not known, so no transaction is left for one.
  void close() noexcept override {
    if (!api_) return;
    options_.after_abandoned_request |= api_->abandoned_a_request();
    strays_.insert(api_->unconfirmed_tables().begin(), api_->unconfirmed_tables().end());
    const bool was_in_transaction = feed_ && feed_->may_be_in_transaction();
    // Before start() there is no lease to ask, and a standby's own record may be out of date.
    const bool may_have_found_one = !feed_ && !options_.has_standbys;
    feed_.reset();
    targets_.clear();
    ownership_.reset();
    api_.reset();
    try {
      if (was_in_transaction || (may_have_found_one && has_keys_on_record()))
        undo_before_deadline();
    } catch (const std::exception& error) {
      log::warning(
          "a Feldera transaction may be left open, and views then stand still until Tidemark is "
          "back: {}",
          error.what());
    }
    require_lease_ = [] {};
  }

  void drop(const SinkContext& context) override {
    // The rows stay, so the notes must: the next run could not tell them from another writer's.
    const std::optional<std::string> notes = context.notes.load();
    if (notes) context.notes.save(*notes);
    options_.scratch_dir = context.scratch_dir;
    options_.touched_keys_file = touched_keys_file(context);
    if (options_.transactions || has_keys_on_record())
      undo_open_transaction({.stop = context.stop}, !context.has_standbys);
    if (std::filesystem::exists(options_.touched_keys_file))
      remove_file(options_.touched_keys_file);
    if (!notes) note_tables_fed_without_notes(context);
  }

  [[nodiscard]] std::string reservations() const override {
    return options_.transactions ? "any open transaction" : "";
  }

  [[nodiscard]] std::unique_ptr<TableCopy> read_back(const SinkContext& context,
                                                     const SinkTable& table) const override {
    return read_input_table(endpoint(), table, options_.nonfinite_as_null, Ownership{url_, context},
                            context);
  }

 private:
  [[nodiscard]] Endpoint endpoint() const {
    Endpoint now = endpoint_;
    now.has_worked = has_worked_;
    return now;
  }

  // Named by the destination, so that renaming the sink loses nothing.
  [[nodiscard]] std::filesystem::path touched_keys_file(const SinkContext& context) const {
    const std::string digest = sha256(context.pipeline + '\n' + url_);
    return context.scratch_dir / fmt::format("feldera-{}.keys", hex(digest.substr(0, 8)));
  }

  // Only the pipeline's state records that these tables' rows are ours, and drop deletes it.
  void note_tables_fed_without_notes(const SinkContext& context) const {
    std::vector<SinkTable> fed = context.tables;
    std::erase_if(fed,
                  [&](const SinkTable& t) { return context.new_tables.contains(t.shape->id); });
    if (fed.empty()) return;
    Api api{endpoint(), context.stop};
    const std::vector<InputTable> inputs = api.input_tables();
    Ownership ownership{url_, context};
    for (const std::size_t index : match_tables(fed, inputs))
      ownership.survey(api, inputs[index], false);
    ownership.save();
  }

  SinkStatus rehearse(const SinkContext& context, const std::set<TableId>& replaced) {
    Api api{endpoint(), context.stop};
    Ownership ownership{url_, context};
    const std::vector<InputTable> inputs = api.input_tables();
    const FedTables fed = inspect(api, inputs, ownership, context);
    for (std::size_t i = 0; i < fed.tables.size(); ++i) {
      const Table& shape = *fed.tables[i].shape;
      if (replaced.contains(shape.id))
        has_rows_to_delete(api, ownership, shape.name, *fed.targets[i]);
    }
    return status_of(api, fed, ownership, context);
  }

  // Refuses what would go wrong, and changes nothing.
  FedTables inspect(Api& api, const std::vector<InputTable>& inputs, Ownership& ownership,
                    const SinkContext& context) const {
    if (!has_worked_) api.require_write_role();
    FedTables fed = choose_fed_tables(inputs, context, ownership, options_.nonfinite_as_null);
    std::vector<std::string> shared;
    for (std::size_t i = 0; i < fed.tables.size(); ++i) {
      const InputTable& target = *fed.targets[i];
      const bool is_new = context.new_tables.contains(fed.tables[i].shape->id);
      ownership.survey(api, target, is_new);
      if (!context.shared && ownership.why_shared(target, api.latest_stats()))
        shared.push_back(display_identifier(target.name.text));
    }
    warn_of_inexact_doubles(fed.tables, fed.targets);
    if (!shared.empty()) {
      log::warn_once(
          "others write to these Feldera tables too, so they will not be emptied or swept: " +
              join(shared),
          "set shared = true in the sink if that is intended, and transactions = false in each "
          "pipeline that feeds them");
    }
    return fed;
  }

  [[nodiscard]] bool has_keys_on_record() const {
    std::error_code missing;
    return std::filesystem::file_size(options_.touched_keys_file, missing) > 0 && !missing;
  }

  // An undo takes as long as its tables take to read, and one that is cut short can be repeated.
  void undo_before_deadline() {
    std::stop_source impatience;
    const std::jthread timer{[&](const std::stop_token& done) {
      if (sleep_unless_stopped(kLongestWaitAtClose, done)) impatience.request_stop();
    }};
    try {
      undo_open_transaction({.require_lease = require_lease_, .stop = impatience.get_token()},
                            true);
    } catch (const Cancelled&) {
      options_.after_abandoned_request = true;
      throw RetryError{"it could not be undone within " + duration_text(kLongestWaitAtClose)};
    }
  }

  // Uses connections of its own, since the session's may have been cancelled.
  void undo_open_transaction(const SinkSession& session, bool trusts_record) const {
    Endpoint impatient = endpoint();
    impatient.timeout = std::min(impatient.timeout, kLongestWaitAtClose);
    Api api{impatient, session.stop};
    const Stats found = api.latest_stats();
    if (!found.open_transaction) return;
    TouchedKeys touched{options_.touched_keys_file};
    if (!trusts_record || !touched.resume(found.incarnation, *found.open_transaction)) {
      make_directories(options_.scratch_dir);
      touched.begin({found.incarnation, *found.open_transaction, "", !found.transaction_has_input});
    }
    const std::vector<InputTable> inputs = api.input_tables();
    Uplink uplink{api, {.timeout = impatient.timeout, .outwaits_pauses = false}, session};
    uplink.adopt(*found.open_transaction);
    if (options_.after_abandoned_request) uplink.outwait_strays({});
    undo_transaction(api, uplink, touched, inputs, options_.scratch_dir, [] {});
    uplink.settle();
  }

  std::string url_;
  Endpoint endpoint_;
  // Atomic because read_back() reads it from other threads.
  std::atomic<bool> has_worked_ = false;
  FeedOptions options_;
  // See Api::unconfirmed_tables().
  std::set<std::string> strays_;

  std::optional<Api> api_;
  std::optional<Ownership> ownership_;
  std::vector<InputTable> inputs_;
  std::map<TableId, const InputTable*> targets_;
  std::function<void()> require_lease_ = [] {};
  std::optional<Feed> feed_;
};

}  // namespace

std::unique_ptr<Sink> make_feldera_sink(const Setting& url, const Setting& section) {
  return std::make_unique<FelderaSink>(url, section);
}

}  // namespace tidemark
