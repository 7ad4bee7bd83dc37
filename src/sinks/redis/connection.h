#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "format/buffer.h"
#include "sinks/redis/address.h"

struct redisReader;
struct redisReply;

namespace tidemark::redis {

using Words = std::initializer_list<std::string_view>;

// Commands in Redis's protocol, to be sent together.
class Commands {
 public:
  void add(Words words);
  // Starts a command of that many words, each of which must then be given to word().
  void begin(std::size_t words);
  void word(std::string_view text);

  [[nodiscard]] std::string_view bytes() const { return bytes_.view(); }
  [[nodiscard]] std::size_t count() const { return count_; }
  void clear();

 private:
  Buffer bytes_;
  std::size_t count_ = 0;
};

// A view of a reply, or of a part of one.
class Reply {
 public:
  explicit Reply(const redisReply* reply) : reply_{reply} {}

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_error() const;
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] long long number() const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Reply operator[](std::size_t index) const;
  // Of a list of names and values in turn. Empty if it is missing.
  [[nodiscard]] std::string_view field(std::string_view name) const;

 private:
  const redisReply* reply_;
};

class Connection {
 public:
  // Logs in at the address's host, and refuses a server of the wrong kind.
  Connection(Address address, const std::stop_token& stop);

  [[nodiscard]] const Address& address() const { return address_; }
  void stop_on(std::stop_token stop) { socket_.stop_on(std::move(stop)); }
  void send(const Commands& commands) { socket_.write(commands.bytes()); }
  // A reply lasts until the next is read. Nothing only if `wait` is false.
  std::optional<Reply> read(bool wait);
  // These throw for an error reply.
  Reply expect();
  Reply call(Words words);
  // Nothing if the server lacks the command, or keeps it from this user.
  std::optional<Reply> call_if_allowed(Words words);
  // Throws what running them would, so far as Redis checks as it queues them: rights, role, room,
  // disk and replicas. Runs none.
  void rehearse(const Commands& commands);
  // Sorts an error reply into retry or stop.
  [[noreturn]] void refuse(std::string_view reply) const;

 private:
  struct Free {
    void operator()(redisReader* reader) const;
    void operator()(redisReply* reply) const;
  };

  void log_in(const std::stop_token& stop);
  void require_right_kind(Reply hello) const;
  Reply ask(Words words);

  Address address_;
  net::Socket socket_;
  std::unique_ptr<redisReader, Free> reader_;
  std::unique_ptr<redisReply, Free> reply_;
  std::string block_;
};

}  // namespace tidemark::redis
