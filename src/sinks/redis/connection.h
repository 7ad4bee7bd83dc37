#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "format/buffer.h"
#include "net/socket.h"

struct redisReader;
struct redisReply;

namespace tidemark::redis {

using Words = std::initializer_list<std::string_view>;

// Commands in Redis's protocol, to be sent together.
class Commands {
 public:
  void add(Words words);
  // Then call word() that many times.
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

 private:
  const redisReply* reply_;
};

struct Address {
  net::SocketOptions socket;
  std::string user;
  std::string password;
  std::string database = "0";
};

// Sorts an error reply into retry or stop.
[[noreturn]] void throw_error(std::string_view reply);

class Connection {
 public:
  // Logs in, and refuses a cluster.
  Connection(const Address& address, std::stop_token stop);

  void stop_on(std::stop_token stop) { socket_.stop_on(std::move(stop)); }
  void send(const Commands& commands) { socket_.write(commands.bytes()); }
  // A reply lasts until the next is read. Nothing only if `wait` is false.
  std::optional<Reply> read(bool wait);
  // These throw for an error reply.
  Reply expect();
  Reply call(Words words);

 private:
  struct Free {
    void operator()(redisReader* reader) const;
    void operator()(redisReply* reply) const;
  };

  net::Socket socket_;
  std::unique_ptr<redisReader, Free> reader_;
  std::unique_ptr<redisReply, Free> reply_;
  std::string block_;
};

}  // namespace tidemark::redis
