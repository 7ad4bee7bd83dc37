#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include "core/error.h"
#include "core/lsn.h"
#include "core/time.h"

namespace tidemark::postgres {

// The server sent bytes that break the protocol.
class ProtocolError : public StopError {
 public:
  explicit ProtocolError(std::string_view problem);
};

// The protocol counts microseconds from here.
inline constexpr Timestamp kPostgresEpoch{std::chrono::seconds{946'684'800}};

// The one place that checks lengths from the wire. Integers are big-endian.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : message_{bytes}, rest_{bytes} {}

  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) fail("ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <std::integral T>
  T integer() {
    std::uint64_t value = 0;
    for (const char byte : bytes(sizeof(T))) value = value << 8U | static_cast<unsigned char>(byte);
    return static_cast<T>(value);
  }

  char byte() { return bytes(1).front(); }
  Lsn lsn() { return Lsn{integer<std::uint64_t>()}; }
  Timestamp timestamp();
  // Reads a NUL-terminated string, and consumes the NUL.
  std::string_view string();
  std::string_view rest() { return bytes(rest_.size()); }

  void expect_end() const {
    if (!rest_.empty()) fail("has bytes left over");
  }
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  std::string_view message_;
  std::string_view rest_;
};

}  // namespace tidemark::postgres
