#include "sinks/feldera/variant.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "core/numbers.h"
#include "core/text.h"
#include "format/json_members.h"
#include "format/json_text.h"

namespace tidemark::feldera {
namespace {

// The parser gives up at 128 levels, and the row is one of them.
constexpr int kDeepestVariant = 126;
// A number is a 128-bit integer and up to 255 decimal places. Digits are taken while the integer is
// below a tenth of its range, and the rest are cut without a word.
constexpr std::string_view kFirstIntegerTooLarge = "170141183460469231731687303715884105720";
constexpr std::int64_t kMostDecimalPlaces = 255;

// digits × 10^exponent, with no zeros at either end of `digits`.
struct JsonNumber {
  std::string digits;
  std::int64_t exponent = 0;
  std::int64_t trailing_zeros = 0;

  explicit JsonNumber(std::string_view text) {
    const std::string_view mantissa = text.substr(0, text.find_first_of("eE"));
    for (const char c : mantissa) {
      if (is_digit(c) && (c != '0' || !digits.empty())) digits += c;
    }
    if (digits.empty()) return;
    trailing_zeros = std::ssize(digits);
    digits.erase(digits.find_last_not_of('0') + 1);
    trailing_zeros -= std::ssize(digits);
    exponent = trailing_zeros;
    if (const auto point = mantissa.find('.'); point != std::string_view::npos)
      exponent -= std::ssize(mantissa.substr(point + 1));
    if (mantissa.size() == text.size()) return;
    text.remove_prefix(mantissa.size() + 1);
    if (text.starts_with('+')) text.remove_prefix(1);
    exponent += parse_integer<std::int32_t>(text).value_or(INT32_MAX);
  }

  [[nodiscard]] bool fits_variant() const {
    const std::int64_t room = std::ssize(kFirstIntegerTooLarge) - std::ssize(digits);
    const std::int64_t zeros = std::max<std::int64_t>(exponent, 0);
    if (zeros > room || exponent - std::min(trailing_zeros, room) < -kMostDecimalPlaces)
      return false;
    return zeros < room || digits + std::string(zeros, '0') < kFirstIntegerTooLarge;
  }
};

// Moves past the string that opens `value`. False if it has half a surrogate pair.
bool skip_string(std::string_view& value) {
  bool needs_low_half = false;
  for (value.remove_prefix(1); !value.empty();) {
    const bool is_unit = value.starts_with("\\u");
    const unsigned unit = is_unit ? parse_integer<unsigned>(value.substr(2, 4), 16).value_or(0) : 0;
    if (needs_low_half != (unit >= 0xDC00 && unit <= 0xDFFF)) return false;
    needs_low_half = unit >= 0xD800 && unit < 0xDC00;
    const char first = value.front();
    const std::size_t escape_size = is_unit ? 6 : 2;
    value.remove_prefix(std::min(first == '\\' ? escape_size : 1, value.size()));
    if (first == '"') break;
  }
  return true;
}

}  // namespace

std::optional<std::string_view> variant_problem(std::string_view value) {
  for (int depth = 0; !value.empty();) {
    const char c = value.front();
    if (c == '"') {
      if (!skip_string(value)) return "has a string with half a surrogate pair";
    } else if (is_digit(c)) {
      const std::string_view number = value.substr(0, value.find_first_not_of("0123456789.eE+-"));
      if (!JsonNumber{number}.fits_variant())
        return "has a number beyond the 38 digits of a VARIANT";
      value.remove_prefix(number.size());
    } else {
      if (c == ']' || c == '}') --depth;
      if ((c == '[' || c == '{') && ++depth > kDeepestVariant)
        return "is nested more than 126 levels deep";
      value.remove_prefix(1);
    }
  }
  return std::nullopt;
}

std::string canonical_variant(std::string_view value) {
  value = trim(value);
  if (value.starts_with('"')) return json_string(unquoted_json(value));
  if (value.starts_with('[')) {
    std::vector<std::string> items;
    for (const std::string_view item : split_json(value)) items.push_back(canonical_variant(item));
    return fmt::format("[{}]", join(items, ","));
  }
  if (value.starts_with('{')) {
    const std::vector<std::string_view> parts = split_json(value);
    // Of two members with one name, the last counts.
    std::map<std::string, std::string_view> members;
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2)
      members[canonical_variant(parts[i])] = parts[i + 1];
    std::string object = "{";
    for (const auto& [name, member] : members)
      object += fmt::format("{}:{},", name, canonical_variant(member));
    return object + '}';
  }
  if (value == "null" || value == "true" || value == "false") return std::string{value};
  const JsonNumber number{value};
  if (number.digits.empty()) return "0";
  return fmt::format("{}{}e{}", value.starts_with('-') ? "-" : "", number.digits, number.exponent);
}

}  // namespace tidemark::feldera
