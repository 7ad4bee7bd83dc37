#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "core/error.h"

namespace tidemark::mysql {

// The binlog holds something that this release cannot read. Nothing beyond it is delivered.
class UnreadableEvent : public StopError {
 public:
  explicit UnreadableEvent(std::string_view what)
      : StopError{
            "the binlog cannot be read: " + std::string{what},
            "use a release of Tidemark that supports this server. If the binlog is damaged, run "
            "`tidemark drop` and start afresh, which loads every table again"} {}
};

inline std::string little_endian(std::uint64_t number, std::size_t size) {
  std::string bytes;
  for (; bytes.size() < size; number >>= 8U) bytes += static_cast<char>(number);
  return bytes;
}

// Reads from the front of an event, and never beyond its end.
class Bytes {
 public:
  explicit Bytes(std::string_view bytes) : rest_{bytes} {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  [[gnu::always_inline]] std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) refuse();
    const std::string_view taken{rest_.data(), size};
    rest_.remove_prefix(size);
    return taken;
  }

  // Little-endian, as all of the protocol's own numbers are.
  [[gnu::always_inline]] std::uint64_t number(std::size_t size) {
    const bool has_word =
        std::endian::native == std::endian::little && size <= 8 && rest_.size() >= 8;
    const std::string_view bytes = take(size);
    std::uint64_t value = 0;
    if (has_word) {
      std::memcpy(&value, bytes.data(), sizeof value);
      return size == 8 ? value : value & ((std::uint64_t{1} << (8 * size)) - 1);
    }
    for (std::size_t i = size; i > 0; --i)
      value = value << 8U | static_cast<unsigned char>(bytes[i - 1]);
    return value;
  }
  std::uint64_t big_endian(std::size_t size) {
    std::uint64_t value = 0;
    for (const char byte : take(size)) value = value << 8U | static_cast<unsigned char>(byte);
    return value;
  }
  // The protocol's length-encoded integer.
  std::uint64_t packed() {
    switch (const std::uint64_t first = number(1)) {
      case 252: return number(2);
      case 253: return number(3);
      case 254: return number(8);
      default: return first;
    }
  }

  std::string_view packed_text() { return take(packed()); }

 private:
  [[noreturn, gnu::noinline]] static void refuse() {
    throw UnreadableEvent{"an event ends too early"};
  }

  std::string_view rest_;
};

inline bool bit_at(std::string_view bitmap, std::size_t place) {
  return (static_cast<unsigned char>(bitmap[place / 8]) >> (place % 8) & 1U) != 0;
}

}  // namespace tidemark::mysql
