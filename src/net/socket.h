#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "core/time.h"

struct bio_st;
struct ssl_ctx_st;

namespace tidemark::net {

struct SocketOptions {
  // HOST:PORT.
  std::string host;
  bool tls = false;
  // Trust these certificates instead of the system's.
  std::string ca_file;
  // A client certificate and its key, in PEM. Without a key_file, cert_file holds both.
  std::string cert_file;
  std::string key_file;
  // The longest that nothing may be sent or received.
  Duration timeout = std::chrono::seconds{60};
};

// A TCP connection, with or without TLS. A failure throws RetryError, a certificate problem
// PassingRefusal, and a requested stop Cancelled.
class Socket {
 public:
  Socket(SocketOptions options, std::stop_token stop);

  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }
  void write(std::string_view bytes);
  // Returns the bytes written, and never waits. The rest must start the next call's bytes.
  std::size_t write_some(std::string_view bytes);
  // Waits for input or, with `for_room`, for room to write. May return early.
  void wait(Duration longest, bool for_room) const;
  // Gives zero only if nothing has arrived and `wait` is false.
  std::size_t read(std::span<char> into, bool wait);

 private:
  struct Free {
    void operator()(bio_st* bio) const;
    void operator()(ssl_ctx_st* context) const;
  };

  void add_tls();
  // After an OpenSSL call that moved nothing: waits until it can be retried, or throws.
  void wait_or_fail(Instant since);
  [[noreturn]] void fail() const;

  SocketOptions options_;
  std::stop_token stop_;
  std::unique_ptr<ssl_ctx_st, Free> context_;
  std::unique_ptr<bio_st, Free> bio_;
};

}  // namespace tidemark::net
