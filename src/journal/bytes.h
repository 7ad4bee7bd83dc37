// The journal's primitives: LEB128 numbers, little-endian words, and text that follows its length.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "core/cursor.h"
#include "core/time.h"
#include "journal/damage.h"

namespace tidemark::journal {

inline constexpr std::size_t kWordSize = 8;

[[noreturn]] void throw_malformed(const char* what);

class ByteWriter {
 public:
  explicit ByteWriter(std::string& out) : out_{out} {}

  void number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) out_.push_back(static_cast<char>(value | 0x80));
    out_.push_back(static_cast<char>(value));
  }
  void word(std::uint64_t value) {
    for (std::size_t i = 0; i < kWordSize; ++i) out_.push_back(static_cast<char>(value >> (8 * i)));
  }
  void flag(bool value) { number(value ? 1 : 0); }
  void int32(std::int32_t value) { number(static_cast<std::uint32_t>(value)); }
  template <typename Enum>
  void choice(Enum value) {
    number(static_cast<std::uint64_t>(value));
  }
  void raw(std::string_view bytes) { out_.append(bytes); }
  void text(std::string_view bytes) {
    number(bytes.size());
    raw(bytes);
  }
  void lsn(Lsn value) { number(value.offset()); }
  void time(Timestamp value) {
    number(static_cast<std::uint64_t>(value.time_since_epoch().count()));
  }
  void cursor(const Cursor& value) {
    lsn(value.after.commit_lsn);
    number(value.after.step);
    lsn(value.boundary);
  }

 private:
  std::string& out_;
};

// Throws JournalDamaged rather than read past the end or give a value out of range.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes)
      : next_{bytes.data()}, end_{bytes.data() + bytes.size()} {}

  [[nodiscard]] std::size_t left() const { return static_cast<std::size_t>(end_ - next_); }
  [[nodiscard]] std::string_view rest() const { return {next_, left()}; }
  void require_end() const {
    if (next_ != end_) throw_malformed("bytes follow its end");
  }

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && next_ != end_; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(*next_++);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    throw_malformed("a number has no end");
  }
  std::uint64_t at_most(std::uint64_t limit) {
    const std::uint64_t value = number();
    if (value > limit) throw_malformed("a number is out of range");
    return value;
  }
  // Reads a count of items that each take at least `item_size` bytes, so that no count outgrows the
  // input.
  std::size_t count(std::size_t item_size = 1) { return at_most(left() / item_size); }
  std::uint64_t word() {
    const std::string_view bytes = raw(kWordSize);
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < kWordSize; ++i) {
      value |= std::uint64_t{static_cast<std::uint8_t>(bytes[i])} << (8 * i);
    }
    return value;
  }
  bool flag() { return at_most(1) == 1; }
  std::uint32_t uint32() {
    return static_cast<std::uint32_t>(at_most(std::numeric_limits<std::uint32_t>::max()));
  }
  std::int32_t int32() { return static_cast<std::int32_t>(uint32()); }
  template <typename Enum>
  Enum choice(Enum last) {
    return static_cast<Enum>(at_most(static_cast<std::uint64_t>(last)));
  }
  std::string_view raw(std::uint64_t size) {
    if (size > left()) throw_malformed("it ends early");
    const std::string_view bytes{next_, size};
    next_ += size;
    return bytes;
  }
  std::string_view text() { return raw(number()); }
  Lsn lsn() { return Lsn{number()}; }
  Timestamp time() { return Timestamp{Timestamp::duration{static_cast<std::int64_t>(number())}}; }
  Cursor cursor() { return {{lsn(), number()}, lsn()}; }

 private:
  const char* next_;
  const char* end_;
};

}  // namespace tidemark::journal
