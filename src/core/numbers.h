#pragma once

#include <algorithm>
#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>

namespace tidemark {

// Nothing unless the whole of `text` is a number that fits.
template <std::integral T>
std::optional<T> parse_integer(std::string_view text, int base = 10) {
  T value{};
  const char* const first = text.data();
  const char* const last = first + text.size();
  const auto [stop, error] = std::from_chars(first, last, value, base);
  if (error != std::errc{} || stop != last) return std::nullopt;
  return value;
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// In `shape`, a 0 stands for any digit, and an f for a hexadecimal one in lower case.
constexpr bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char c, char wanted) {
    if (wanted == 'f') return is_digit(c) || (c >= 'a' && c <= 'f');
    return wanted == '0' ? is_digit(c) : c == wanted;
  });
}

}  // namespace tidemark
