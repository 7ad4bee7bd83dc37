#include "sinks/redis/connection.h"

#include <fmt/core.h>
#include <hiredis/hiredis.h>

#include "core/error.h"
#include "core/units.h"
#include "sinks/redis/refusals.h"

namespace tidemark::redis {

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

std::string_view Reply::field(std::string_view name) const {
  for (std::size_t i = 0; i + 1 < size(); i += 2) {
    if ((*this)[i].text() == name) return (*this)[i + 1].text();
  }
  return {};
}

void Connection::Free::operator()(redisReader* reader) const { redisReaderFree(reader); }
void Connection::Free::operator()(redisReply* reply) const { freeReplyObject(reply); }

Connection::Connection(Address address, const std::stop_token& stop)
    : address_{std::move(address)},
      socket_{address_.socket, stop},
      reader_{redisReaderCreate()},
      block_(16 * kKiB, '\0') {
  if (!reader_) throw std::bad_alloc{};
  log_in(stop);
  // Unlike INFO, every user may send it.
  require_right_kind(call({"HELLO", "2"}));
  if (address_.database != "0") call({"SELECT", address_.database});
}

void Connection::log_in(const std::stop_token& stop) {
  const Login& login = address_.login;
  const std::string password = login.command.is_set() ? login.command.run(stop) : login.password;
  if (!login.user.empty()) {
    call({"AUTH", login.user, password});
  } else if (!password.empty()) {
    call({"AUTH", password});
  }
}

void Connection::require_right_kind(Reply hello) const {
  const std::string_view mode = hello.field("mode");
  const std::string& host = address_.socket.host;
  if (mode == "cluster") refuse_cluster();
  if (mode == "sentinel" && !address_.is_sentinel) {
    throw StopError{
        fmt::format("{} is a sentinel", host),
        fmt::format("write redis+sentinel://{}/MASTER, with a name that SENTINEL MASTERS lists",
                    host)};
  }
  if (mode != "sentinel" && address_.is_sentinel) {
    throw StopError{
        fmt::format("{} is no sentinel", host),
        fmt::format("list the sentinels' own ports in the url, or write redis://{}", host)};
  }
  if (!address_.sentinels.empty() && hello.field("role") != "master") {
    throw RetryError{
        fmt::format("the sentinels name {} as {}, and it is a replica", host, address_.master)};
  }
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
  if (reply.is_error()) refuse(reply.text());
  return reply;
}

Reply Connection::ask(Words words) {
  Commands command;
  command.add(words);
  send(command);
  read(true);
  return Reply{reply_.get()};
}

Reply Connection::call(Words words) {
  const Reply reply = ask(words);
  if (reply.is_error()) refuse(reply.text());
  return reply;
}

std::optional<Reply> Connection::call_if_allowed(Words words) {
  const Reply reply = ask(words);
  if (!reply.is_error()) return reply;
  if (!is_forbidden(reply.text())) refuse(reply.text());
  return std::nullopt;
}

void Connection::rehearse(const Commands& commands) {
  // Without MULTI they would run, so it must have been taken first.
  call({"MULTI"});
  send(commands);
  for (std::size_t i = 0; i < commands.count(); ++i) expect();
  call({"DISCARD"});
}

void Connection::refuse(std::string_view reply) const { throw_error(reply, address_); }

}  // namespace tidemark::redis
