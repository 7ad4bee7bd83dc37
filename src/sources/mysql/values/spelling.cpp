#include "sources/mysql/values/spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/numbers.h"

namespace tidemark::mysql {
namespace {

void write_padded(Buffer& out, std::uint64_t number, std::size_t width) {
  char* const start = out.reserve(width);
  for (std::size_t i = width; i > 0; number /= 10)
    start[--i] = static_cast<char>('0' + (number % 10));
  out.advance_to(start + width);
}

template <typename Number>
void write_shortest(Buffer& out, Number number, Number first_with_exponent) {
  if (!std::isfinite(number)) throw UnreadableEvent{"a number is not finite"};
  constexpr std::size_t kLongest = 32;
  const Number size = std::abs(number);
  const bool is_fixed =
      size == 0 || (size >= static_cast<Number>(1e-4) && size < first_with_exponent);
  char* const start = out.reserve(kLongest);
  out.advance_to(std::to_chars(start, start + kLongest, number,
                               is_fixed ? std::chars_format::fixed : std::chars_format::scientific)
                     .ptr);
}

}  // namespace

void write_float(Buffer& out, float number) { write_shortest(out, number, 1e6F); }

void write_double(Buffer& out, double number) { write_shortest(out, number, 1e15); }

void write_bytea(Buffer& out, std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  out.append("\\x");
  char* next = out.reserve(2 * bytes.size());
  for (const char byte : bytes) {
    *next++ = kDigits[static_cast<unsigned char>(byte) >> 4U];
    *next++ = kDigits[static_cast<unsigned char>(byte) & 15U];
  }
  out.advance_to(next);
}

void write_bits(Buffer& out, std::uint64_t bits, unsigned count) {
  for (unsigned i = std::min(count, 64U); i > 0; --i)
    out.append((bits >> (i - 1) & 1U) != 0 ? '1' : '0');
}

// Groups of nine digits, big-endian, counted from the point. The first bit is flipped, and so are
// all those of a negative number.
void write_decimal(Buffer& out, Bytes& in, unsigned digits, unsigned scale) {
  constexpr std::array<std::size_t, 10> kBytesForDigits{0, 1, 1, 2, 2, 3, 3, 4, 4, 4};
  if (digits == 0 || scale > digits || in.empty()) throw UnreadableEvent{"a decimal is malformed"};
  const bool is_negative = (static_cast<unsigned char>(in.rest().front()) & 0x80U) == 0;
  const std::size_t start = out.size();
  bool is_first = true;
  bool is_zero = true;
  const auto read_group = [&](std::size_t count) {
    const std::size_t bits = 8 * kBytesForDigits.at(count);
    std::uint64_t group = in.big_endian(bits / 8);
    if (std::exchange(is_first, false)) group ^= std::uint64_t{1} << (bits - 1);
    return is_negative ? group ^ ((std::uint64_t{1} << bits) - 1) : group;
  };
  if (is_negative) out.append('-');
  for (unsigned left = digits - scale, count = 0; left > 0; left -= count) {
    count = left % 9 == 0 ? 9 : left % 9;
    const std::uint64_t group = read_group(count);
    if (!is_zero) {
      write_padded(out, group, count);
    } else if (group != 0) {
      out.append_number(group);
      is_zero = false;
    }
  }
  if (is_zero) out.append('0');
  if (scale > 0) out.append('.');
  for (unsigned left = scale, count = 0; left > 0; left -= count) {
    count = std::min(left, 9U);
    const std::uint64_t group = read_group(count);
    is_zero = is_zero && group == 0;
    write_padded(out, group, count);
  }
  if (!is_negative || !is_zero) return;
  const std::string zero{out.view().substr(start + 1)};
  out.shrink_to(start);
  out.append(zero);
}

void write_date(Buffer& out, std::uint64_t year, std::uint64_t month, std::uint64_t day) {
  write_padded(out, year, 4);
  out.append('-');
  write_padded(out, month, 2);
  out.append('-');
  write_padded(out, day, 2);
}

void write_packed_time(Buffer& out, std::uint64_t packed) {
  const std::uint64_t hours = packed >> 12U;
  write_padded(out, hours, hours < 100 ? 2 : 3);
  out.append(':');
  write_padded(out, packed >> 6U & 63U, 2);
  out.append(':');
  write_padded(out, packed & 63U, 2);
}

void write_packed_date(Buffer& out, std::uint64_t date_time) {
  const std::uint64_t months = date_time >> 22U & 0x1FFFFU;
  write_date(out, months / 13, months % 13, date_time >> 17U & 31U);
}

void write_packed_date_time(Buffer& out, std::uint64_t packed) {
  write_packed_date(out, packed);
  out.append(' ');
  write_packed_time(out, packed & 0x1FFFFU);
}

void write_microseconds(Buffer& out, std::uint64_t microseconds, bool is_whole) {
  if (microseconds == 0 && !is_whole) return;
  std::size_t width = 6;
  for (; !is_whole && width > 1 && microseconds % 10 == 0; --width) microseconds /= 10;
  out.append('.');
  write_padded(out, microseconds, width);
}

Digits digits_of(double number) {
  if (!std::isfinite(number)) throw UnreadableEvent{"a number is not finite"};
  std::array<char, 32> text{};
  const std::string_view spelled{
      text.data(), std::to_chars(text.data(), text.data() + text.size(), std::abs(number),
                                 std::chars_format::scientific)
                       .ptr};
  const std::size_t mark = spelled.find('e');
  const int exponent = parse_integer<int>(spelled.substr(mark + 2)).value_or(0);
  Digits found{std::string{spelled.substr(0, mark)},
               1 + (spelled[mark + 1] == '-' ? -exponent : exponent), std::signbit(number)};
  std::erase(found.digits, '.');
  return found;
}

std::string Digits::fixed() const {
  std::string text = digits;
  if (point <= 0) {
    text = "0." + std::string(static_cast<std::size_t>(-point), '0') + digits;
  } else if (point < std::ssize(digits)) {
    text.insert(static_cast<std::size_t>(point), 1, '.');
  } else {
    text.resize(static_cast<std::size_t>(point), '0');
  }
  return (is_negative ? "-" : "") + text;
}

std::string Digits::mantissa() const { return Digits{digits, 1, is_negative}.fixed(); }

}  // namespace tidemark::mysql
