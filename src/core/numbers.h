#pragma once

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

}  // namespace tidemark
