#include "sinks/redis/transactions.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/units.h"
#include "os/log.h"
#include "os/process.h"

namespace tidemark::redis {
namespace {

using namespace std::chrono_literals;

// Redis serves nobody else while it runs a block.
constexpr std::size_t kBlockBytes = 256 * kKiB;
constexpr std::size_t kLeastBlockBytes = 8 * kKiB;

std::string load_field(const std::string& table) { return "loaded:" + table; }

// A queued block takes several times its size of the server's memory, and cannot be evicted.
std::size_t block_bytes_for(const Eviction& eviction) {
  if (eviction.max_memory == 0) return kBlockBytes;
  return std::clamp<std::size_t>(eviction.max_memory / 256, kLeastBlockBytes, kBlockBytes);
}

}  // namespace

Transactions::Transactions(const Address& address, Setup setup, const std::stop_token& stop,
                           const std::function<void(Connection&)>& inspect)
    : sentinels_{address, stop},
      connection_{sentinels_.connect_to_master()},
      setup_{std::move(setup)},
      fence_key_{fence_key(setup_.progress_key)},
      token_{random_id()},
      eviction_{Eviction::read(connection_)},
      block_bytes_{block_bytes_for(eviction_)} {
  inspect(connection_);
  if (!setup_.keeps_log && eviction_.may_take_any_key() &&
      (eviction_.max_memory > 0 || eviction_.has_taken_any_key() || setup_.history->evicts)) {
    tolerate_eviction();
  }
  setup_.is_trial ? imagine_taking_over() : take_over();
  if (const auto stored = fields_.find("position"); stored != fields_.end())
    progress_ = read_position(stored->second, setup_.progress_key);
}

// The fence key cannot clash with a progress key, since no pipeline has an empty name.
std::string Transactions::fence_key(const std::string& progress_key) {
  return fmt::format("{}:fence:{}", kProgressPrefix, progress_key.substr(kProgressPrefix.size()));
}

StoredPosition Transactions::read_position(std::string_view text, const std::string& progress_key) {
  return StoredPosition::parse(text, "the position in key " + progress_key,
                               "delete that key to have the tables loaded again");
}

Transactions::Fields Transactions::read_fields(Reply hash) {
  Fields fields;
  for (std::size_t i = 0; i < hash.size(); i += 2)
    fields.emplace(hash[i].text(), hash[i + 1].text());
  return fields;
}

void Transactions::take_over() {
  const std::string& key = setup_.progress_key;
  Commands block;
  block.add({"MULTI"});
  block.add({"HSET", fence_key_, "token", token_});
  block.add({"HDEL", fence_key_, "token"});
  block.add({"HSET", key, "token", token_});
  block.add({"HSETNX", key, "id", random_id()});
  block.add({"HGETALL", key});
  const std::size_t queued = block.count();
  block.add({"EXEC"});
  add_watch(block);
  connection_.send(block);
  for (std::size_t i = 0; i < queued; ++i) connection_.expect();
  const Reply results = connection_.expect();
  const Reply hash = results[results.size() - 1];
  if (hash.is_error()) connection_.refuse(hash.text());
  held_ = fields_ = read_fields(hash);
  is_new_ = fields_.size() == 2;
  try {
    if (!read_watch()) restore_evicted_progress(false);
  } catch (const StopError&) {
    throw RetryError{fmt::format("{} changed while connecting", key)};
  }
}

void Transactions::imagine_taking_over() {
  fields_ = read_fields(connection_.call({"HGETALL", setup_.progress_key}));
  fields_["token"] = token_;
  fields_.emplace("id", random_id());
  is_new_ = fields_.size() == 2;
}

void Transactions::tolerate_eviction() {
  tolerates_eviction_ = true;
  if (eviction_.max_memory == 0) block_bytes_ = kLeastBlockBytes;
}

SinkStatus Transactions::status(const std::map<TableId, std::string>& tables) const {
  SinkStatus status{.incarnation = fields_.at("id"), .contents = SinkStatus::Contents::Empty};
  if (fields_.contains("position")) {
    status.contents = SinkStatus::Contents::NotEmpty;
    status.epoch = progress_.epoch;
    status.position = progress_.position;
  }
  for (const auto& [id, name] : tables) {
    const auto load = fields_.find(load_field(name));
    if (load != fields_.end()) status.tables[id].mark = Position::parse(load->second);
  }
  return status;
}

// What we read may not have reached the replicas yet, and is about to count as held.
void Transactions::start(const SinkSession& session) {
  session_ = session;
  connection_.stop_on(session.stop);
  sentinels_.stop_on(session.stop);
  progress_.enter(session.epoch);
  progress_changed_ = true;
  commit();
  settle(true);
}

void Transactions::reached(Position position) {
  progress_.position = position;
  progress_changed_ = true;
}

void Transactions::set(const std::string& field, const std::string& value) {
  if (std::exchange(fields_[field], value) != value) unsent_[field] = value;
}

void Transactions::loaded(const std::string& table, Position mark) {
  set(load_field(table), mark.text());
}

void Transactions::declare_loss() { set("id", random_id()); }

void Transactions::store_now() {
  if (unsent_.empty() || setup_.is_trial) return;
  unsent_.clear();
  held_ = fields_;
  store(held_);
}

void Transactions::add_fields(Commands& commands, const Fields& fields) const {
  commands.begin(2 + (2 * fields.size()));
  commands.word("HSET");
  commands.word(setup_.progress_key);
  for (const auto& [field, value] : fields) {
    commands.word(field);
    commands.word(value);
  }
}

// To follow each EXEC, which ends a watch. read_watch() reads the replies.
void Transactions::add_watch(Commands& commands) const {
  if (tolerates_eviction_) {
    commands.add({"WATCH", fence_key_});
  } else {
    commands.add({"WATCH", fence_key_, setup_.progress_key});
  }
  commands.add({"HGET", setup_.progress_key, "token"});
}

// False if the hash is gone.
bool Transactions::read_watch() {
  connection_.expect();
  const Reply token = connection_.expect();
  if (token.is_null() || token.text() == token_) return !token.is_null();
  throw StopError{fmt::format("fenced: another Tidemark has taken over {}", setup_.progress_key),
                  "if that is another pipeline, give each its own name"};
}

void Transactions::commit(std::optional<BatchId> completes) {
  if (Clock::now() >= next_look_) look_at_server();
  if (std::exchange(progress_changed_, false))
    unsent_["position"] = fields_["position"] = progress_.text();
  Fields changes = std::exchange(unsent_, {});
  if (!changes.empty()) add_fields(commands_, changes);
  // Neither WAIT nor the restoring of an evicted hash can come inside a block.
  if (commands_.count() == 0 || replicas_wanted() > 0 || tolerates_eviction_) settle(true);
  if (commands_.count() == 0) {
    if (completes) session_.receipts->durable_through(*completes);
    return;
  }
  session_.rejects->sync();
  Commands frame;
  frame.add({"MULTI"});
  connection_.send(frame);
  connection_.send(commands_);
  queued_ = commands_.count() + 1;
  commands_.clear();
  // Redis parses this block meanwhile, and runs none of it unless the last one went well.
  settle(true);
  frame.clear();
  frame.add({"EXEC"});
  add_watch(frame);
  connection_.send(frame);
  replies_due_ = std::exchange(queued_, 0) + 1;
  in_flight_ = std::move(changes);
  completes_ = completes;
}

bool Transactions::settle(bool wait) {
  if (replies_due_ == 0) return true;
  bool ran = false;
  for (; replies_due_ > 0; --replies_due_) {
    const std::optional<Reply> reply = connection_.read(wait);
    if (!reply) return false;
    if (reply->is_error()) connection_.refuse(reply->text());
    ran = !reply->is_null();
    check_results(*reply);
  }
  if (ran) {
    for (auto& [field, value] : in_flight_) held_[field] = std::move(value);
  }
  const bool is_there = read_watch();
  // Where only the fence is watched, a block that did not run means another writer.
  if (!ran && (is_there || tolerates_eviction_))
    throw RetryError{fmt::format("someone else touched {}", setup_.progress_key)};
  if (!is_there) {
    const bool is_interrupted = !ran || queued_ > 0;
    discard_queued();
    restore_evicted_progress(is_loading_);
    if (is_interrupted) throw RetryError{"Redis has begun to evict keys"};
  }
  wait_for_replicas();
  session_.receipts->still_working();
  if (completes_) session_.receipts->durable_through(*completes_);
  return true;
}

std::size_t Transactions::replicas_wanted() const {
  return setup_.wait_replicas.value_or(setup_.keeps_log ? sentinels_.promotable_replicas() : 0);
}

void Transactions::wait_for_replicas() {
  while (
      replicas_wanted() > 0 &&
      std::cmp_less(connection_.call({"WAIT", std::to_string(replicas_wanted()), "500"}).number(),
                    replicas_wanted())) {
    log::warn_once(fmt::format("waiting for {} Redis replicas", replicas_wanted()));
    if (session_.stop.stop_requested()) throw Cancelled{};
    sentinels_.require_same_master();
  }
}

// Redis rolls nothing back, so after a failed command the stored position claims too much.
void Transactions::check_results(Reply results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].is_error()) continue;
    const std::string error{results[i].text()};
    connection_.expect();
    connection_.expect();
    discard_queued();
    connection_.call({"HDEL", setup_.progress_key, "id"});
    connection_.refuse(error + "; the tables will be loaded again");
  }
}

void Transactions::discard_queued() {
  if (queued_ == 0) return;
  for (; queued_ > 0; --queued_) connection_.read(true);
  connection_.call({"DISCARD"});
}

// In a block of its own, with nothing in flight.
void Transactions::store(const Fields& fields) {
  Commands block;
  block.add({"MULTI"});
  add_fields(block, fields);
  block.add({"EXEC"});
  add_watch(block);
  connection_.send(block);
  connection_.expect();
  connection_.expect();
  const bool ran = !connection_.expect().is_null();
  read_watch();
  if (!ran) throw RetryError{fmt::format("someone else touched {}", setup_.progress_key)};
}

// Either way nothing is stale, but what a flush took should be loaded again. Where the server gives
// no count, a loss that comes again during the reload is no flush.
bool Transactions::was_evicted(const Eviction& now, bool during_load) {
  if (!now.may_take_any_key() && !eviction_.may_take_any_key()) return false;
  LossHistory& history = *setup_.history;
  if (history.has_lost_progress && during_load) history.evicts = true;
  const Reply page = connection_.call({"SCAN", "0"});
  if (page[0].text() == "0" && page[1].size() == 0) return false;
  if (!now.evicted) return history.evicts || now.has_taken_any_key();
  return now.evicted != eviction_.evicted || (history.evicts && during_load);
}

void Transactions::restore_evicted_progress(bool during_load) {
  const Eviction now = Eviction::read(connection_);
  if (setup_.keeps_log) now.require_safe_for_streams(connection_.address().login);
  if (setup_.keeps_log || !was_evicted(now, during_load)) {
    setup_.history->has_lost_progress = true;
    throw RetryError{fmt::format("{} is gone, so Redis has lost data", setup_.progress_key)};
  }
  eviction_ = now;
  session_.require_lease();
  if (!tolerates_eviction_) {
    tolerate_eviction();
    // This ends the watch of the hash.
    connection_.call({"MULTI"});
    connection_.call({"DISCARD"});
    connection_.call({"WATCH", fence_key_});
  }
  held_[std::string{kEvictsField}] = fields_[std::string{kEvictsField}] = "1";
  store(held_);
}

// A stream that was evicted is made again by the next entry, so only the count can tell.
void Transactions::guard_streams(const Eviction& now) {
  const bool may_have_lost =
      now.evicted > eviction_.evicted &&
      (now.may_take_any_key() || (now.policy == "noeviction" && eviction_.policy == now.policy));
  if (may_have_lost) connection_.call({"HDEL", setup_.progress_key, "id"});
  now.require_safe_for_streams(connection_.address().login);
  if (may_have_lost) throw RetryError{"Redis has evicted keys, and so may have lost a stream"};
}

// Once a second, whether or not there is anything to write.
void Transactions::look_at_server() {
  settle(true);
  sentinels_.require_same_master();
  const Eviction now =
      eviction_.evicted || setup_.keeps_log ? Eviction::read(connection_) : eviction_;
  if (setup_.keeps_log) guard_streams(now);
  Commands look;
  add_watch(look);
  connection_.send(look);
  if (read_watch()) {
    eviction_ = now;
  } else {
    restore_evicted_progress(false);
  }
  // Behind a proxy, a connection outlasts a failover.
  const Reply position = connection_.call({"HGET", setup_.progress_key, "position"});
  if (!position.is_null() && held_.contains("position") && position.text() != held_["position"])
    throw RetryError{fmt::format("{} went back, so Redis has lost data", setup_.progress_key)};
  if (!setup_.keeps_log && eviction_.has_taken_any_key()) set(std::string{kEvictsField}, "1");
  if (setup_.keeps_log && eviction_.evicted) set("evicted", std::to_string(*eviction_.evicted));
  next_look_ = Clock::now() + 1s;
}

Instant Transactions::poll() {
  if (!settle(false)) return Clock::now() + 1ms;
  if (Clock::now() >= next_look_) look_at_server();
  if (unsent_.empty()) return next_look_;
  commit();
  return Clock::now() + 1ms;
}

Connection& Transactions::idle_connection() {
  settle(true);
  return connection_;
}

}  // namespace tidemark::redis
