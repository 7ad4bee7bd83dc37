#include "sinks/redis/connection.h"

#include <fmt/core.h>
#include <hiredis/hiredis.h>

#include <algorithm>

#include "core/error.h"
#include "core/units.h"

namespace tidemark::redis {
namespace {

[[noreturn]] void refuse_cluster() {
  throw StopError{
      "the server is part of a Redis Cluster, where no transaction can hold both our position and "
      "keys of other slots",
      "use a server that is not in cluster mode"};
}

[[noreturn]] void refuse_stranger() {
  throw StopError{"the server's reply is not what Redis sends",
                  "check the sink's url, and whether it needs rediss:// for TLS"};
}

}  // namespace

void Commands::add(Words words) {
  begin(words.size());
  for (const std::string_view text : words) word(text);
}

void Commands::begin(std::size_t words) {
  bytes_.append('*');
  bytes_.append_number(words);
  bytes_.append("\r\n");
  ++count_;
}

void Commands::word(std::string_view text) {
  bytes_.append('$');
  bytes_.append_number(text.size());
  bytes_.append("\r\n");
  bytes_.append(text);
  bytes_.append("\r\n");
}

void Commands::clear() {
  bytes_.clear();
  count_ = 0;
}

bool Reply::is_null() const { return reply_->type == REDIS_REPLY_NIL; }
bool Reply::is_error() const { return reply_->type == REDIS_REPLY_ERROR; }
std::string_view Reply::text() const { return {reply_->str, reply_->len}; }
long long Reply::number() const { return reply_->integer; }
std::size_t Reply::size() const { return reply_->elements; }

Reply Reply::operator[](std::size_t index) const {
  if (index >= size()) refuse_stranger();
  return Reply{reply_->element[index]};
}

void throw_error(std::string_view reply) {
  const auto is_any = [reply](Words starts) {
    return std::ranges::any_of(
        starts, [reply](std::string_view start) { return reply.starts_with(start); });
  };
  // An unknown command's error repeats its arguments.
  const std::string cause =
      fmt::format("Redis refused: {}", reply.substr(0, reply.find(", with args")));
  if (is_any({"MOVED", "ASK", "CROSSSLOT", "CLUSTERDOWN", "ERR SELECT is not allowed in cluster"}))
    refuse_cluster();
  if (is_any({"LOADING", "BUSY", "TRYAGAIN", "MASTERDOWN", "READONLY", "OOM", "MISCONF",
              "NOREPLICAS", "UNBLOCKED", "ERR max number of clients"})) {
    throw RetryError{cause};
  }
  if (is_any({"NOAUTH", "WRONGPASS", "ERR AUTH", "DENIED"}))
    throw StopError{cause, "correct the sink's user and password"};
  if (is_any({"NOPERM"}))
    throw StopError{cause, "give this user the rights that docs/redis.md lists"};
  if (is_any({"WRONGTYPE"}))
    throw StopError{cause, "remove the key that is in the way, or choose other names"};
  throw StopError{cause,
                  "remove that cause on the server, which must be Redis 6 or later, or Valkey"};
}

void Connection::Free::operator()(redisReader* reader) const { redisReaderFree(reader); }
void Connection::Free::operator()(redisReply* reply) const { freeReplyObject(reply); }

Connection::Connection(const Address& address, std::stop_token stop)
    : socket_{address.socket, std::move(stop)},
      reader_{redisReaderCreate()},
      block_(16 * kKiB, '\0') {
  if (!reader_) throw std::bad_alloc{};
  if (!address.user.empty()) {
    call({"AUTH", address.user, address.password});
  } else if (!address.password.empty()) {
    call({"AUTH", address.password});
  }
  // Unlike INFO, every user may send it.
  const Reply hello = call({"HELLO", "2"});
  for (std::size_t i = 0; i + 1 < hello.size(); i += 2) {
    if (hello[i].text() == "mode" && hello[i + 1].text() == "cluster") refuse_cluster();
  }
  if (address.database != "0") call({"SELECT", address.database});
}

std::optional<Reply> Connection::read(bool wait) {
  while (true) {
    void* reply = nullptr;
    if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK) refuse_stranger();
    if (reply != nullptr) {
      reply_.reset(static_cast<redisReply*>(reply));
      return Reply{reply_.get()};
    }
    const std::size_t size = socket_.read(block_, wait);
    if (size == 0) return std::nullopt;
    if (redisReaderFeed(reader_.get(), block_.data(), size) != REDIS_OK) throw std::bad_alloc{};
  }
}

Reply Connection::expect() {
  read(true);
  const Reply reply{reply_.get()};
  if (reply.is_error()) throw_error(reply.text());
  return reply;
}

Reply Connection::call(Words words) {
  Commands command;
  command.add(words);
  send(command);
  return expect();
}

}  // namespace tidemark::redis
