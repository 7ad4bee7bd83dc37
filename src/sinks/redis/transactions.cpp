#include "sinks/redis/transactions.h"

#include <fmt/core.h>

#include <utility>

#include "core/error.h"
#include "os/log.h"
#include "os/process.h"

namespace tidemark::redis {
namespace {

using namespace std::chrono_literals;

std::string load_field(const std::string& table) { return "loaded:" + table; }

}  // namespace

Transactions::Transactions(const Address& address, Setup setup, const std::stop_token& stop)
    : connection_{address, stop}, setup_{std::move(setup)}, token_{random_id()} {
  const std::string& key = setup_.progress_key;
  connection_.call({"HSET", key, "token", token_});
  connection_.call({"HSETNX", key, "id", random_id()});
  connection_.call({"WATCH", key});
  const Reply fields = connection_.call({"HGETALL", key});
  for (std::size_t i = 0; i < fields.size(); i += 2)
    found_.emplace(fields[i].text(), fields[i + 1].text());
  if (found_["token"] != token_) throw RetryError{fmt::format("{} changed while connecting", key)};
  if (const auto stored = found_.find("position"); stored != found_.end()) {
    progress_ = StoredPosition::parse(stored->second, "the position in key " + key,
                                      "delete that key to have the tables loaded again");
  }
}

SinkStatus Transactions::status(const std::map<TableId, std::string>& tables) const {
  SinkStatus status{.incarnation = found_.at("id"), .contents = SinkStatus::Contents::Empty};
  if (found_.contains("position")) {
    status.contents = SinkStatus::Contents::NotEmpty;
    status.epoch = progress_.epoch;
    status.position = progress_.position;
  }
  for (const auto& [id, name] : tables) {
    const auto load = found_.find(load_field(name));
    if (load != found_.end()) status.tables[id].mark = Position::parse(load->second);
  }
  return status;
}

// What we read may not have reached the replicas yet, and is about to count as held.
void Transactions::start(const SinkSession& session) {
  session_ = session;
  connection_.stop_on(session.stop);
  progress_.enter(session.epoch);
  progress_changed_ = true;
  commit();
  settle(true);
}

void Transactions::reached(Position position) {
  progress_.position = position;
  progress_changed_ = true;
}

void Transactions::note(const std::string& field) {
  if (found_.emplace(field, "1").second) commands_.add({"HSET", setup_.progress_key, field, "1"});
}

void Transactions::loaded(const std::string& table, Position mark) {
  commands_.add({"HSET", setup_.progress_key, load_field(table), mark.text()});
}

void Transactions::commit(std::optional<BatchId> completes) {
  if (std::exchange(progress_changed_, false))
    commands_.add({"HSET", setup_.progress_key, "position", progress_.text()});
  // WAIT cannot be sent inside a block.
  if (commands_.count() == 0 || setup_.wait_replicas > 0) settle(true);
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
  frame.add({"WATCH", setup_.progress_key});
  frame.add({"HGET", setup_.progress_key, "token"});
  connection_.send(frame);
  replies_due_ = std::exchange(queued_, 0) + 1;
  completes_ = completes;
}

bool Transactions::settle(bool wait) {
  if (replies_due_ == 0) return true;
  bool ran = false;
  for (; replies_due_ > 0; --replies_due_) {
    const std::optional<Reply> reply = connection_.read(wait);
    if (!reply) return false;
    if (reply->is_error()) throw_error(reply->text());
    ran = !reply->is_null();
    check_results(*reply);
  }
  connection_.expect();
  check_token(connection_.expect());
  if (!ran) throw RetryError{fmt::format("someone else touched {}", setup_.progress_key)};
  const std::size_t wanted = setup_.wait_replicas;
  while (
      wanted > 0 &&
      std::cmp_less(connection_.call({"WAIT", std::to_string(wanted), "500"}).number(), wanted)) {
    log::warn_once(fmt::format("waiting for {} Redis replicas", wanted));
    if (session_.stop.stop_requested()) throw Cancelled{};
  }
  session_.receipts->still_working();
  if (completes_) session_.receipts->durable_through(*completes_);
  return true;
}

// Redis rolls nothing back, so after a failed command the stored position claims too much.
void Transactions::check_results(Reply results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].is_error()) continue;
    const std::string error{results[i].text()};
    connection_.expect();
    connection_.expect();
    if (queued_ > 0) {
      for (; queued_ > 0; --queued_) connection_.read(true);
      connection_.call({"DISCARD"});
    }
    connection_.call({"HDEL", setup_.progress_key, "id"});
    throw_error(error + "; the tables will be loaded again");
  }
}

void Transactions::check_token(Reply token) const {
  if (token.is_null())
    throw RetryError{fmt::format("{} is gone, so Redis has lost data", setup_.progress_key)};
  if (token.text() == token_) return;
  throw StopError{fmt::format("fenced: another Tidemark has taken over {}", setup_.progress_key),
                  "if that is another pipeline, give each its own name"};
}

Instant Transactions::poll() {
  if (!settle(false)) return Clock::now() + 1ms;
  if (Clock::now() >= next_check_) {
    check_token(connection_.call({"HGET", setup_.progress_key, "token"}));
    next_check_ = Clock::now() + 1s;
  }
  return next_check_;
}

Connection& Transactions::settled_connection() {
  settle(true);
  return connection_;
}

}  // namespace tidemark::redis
