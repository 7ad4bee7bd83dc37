#include "format/debezium/mongodb/java_text.h"

#include <fmt/core.h>

#include <bitset>
#include <cmath>
#include <limits>
#include <memory>

#include "core/error.h"
#include "core/numbers.h"
#include "core/pcre2_bytes.h"
#include "core/text.h"
#include "format/connect/json_writer.h"

namespace tidemark::debezium {
namespace {

using Units = std::bitset<0x10000>;

std::string in_utf8(unsigned unit) {
  const auto tail = [](unsigned bits) { return static_cast<char>(0x80U | (bits & 0x3FU)); };
  if (unit < 0x800) return {static_cast<char>(0xC0U | unit >> 6U), tail(unit)};
  return {static_cast<char>(0xE0U | unit >> 12U), tail(unit >> 6U), tail(unit)};
}

// The driver escapes each UTF-16 unit but those of these Unicode categories. A surrogate is no
// UTF-8, so it does not match.
Units find_printed_units() {
  static constexpr std::string_view kPrinted = R"([\p{Lu}\p{Ll}\p{Lt}\p{Lo}\p{N}\p{Zs}\p{P}\p{S}])";
  const auto subject = [](std::string_view text) {
    return reinterpret_cast<PCRE2_SPTR>(text.data());
  };
  int error = 0;
  PCRE2_SIZE place = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{
      pcre2_compile(subject(kPrinted), kPrinted.size(), PCRE2_UTF, &error, &place, nullptr),
      pcre2_code_free};
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  ensure(code && match, "PCRE2 knows Unicode's categories");
  Units units;
  for (unsigned unit = 0x80; unit < units.size(); ++unit) {
    const std::string text = in_utf8(unit);
    units[unit] =
        pcre2_match(code.get(), subject(text), text.size(), 0, 0, match.get(), nullptr) > 0;
  }
  return units;
}

bool is_printed(char16_t unit) {
  static const Units units = find_printed_units();
  return units[unit];
}

void write_unit(Buffer& out, char16_t unit) {
  constexpr std::u16string_view kBrief = u"\"\\\b\t\n\f\r";
  if (const std::size_t brief = kBrief.find(unit); brief < kBrief.size()) {
    out.append('\\');
    out.append(std::string_view{"\"\\btnfr"}[brief]);
  } else if (unit >= 0x80 && is_printed(unit)) {
    out.append(in_utf8(unit));
  } else {
    out.append(fmt::format("\\u{:04x}", static_cast<unsigned>(unit)));
  }
}

}  // namespace

void write_driver_string(Buffer& out, std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  out.append('"');
  while (!text.empty()) {
    const auto* const odd = std::ranges::find_if_not(text, is_plain);
    const auto* const end = std::find_if(odd, text.end(), is_plain);
    out.append({text.begin(), odd});
    for (const char16_t unit : utf16({odd, end})) write_unit(out, unit);
    text = {end, text.end()};
  }
  out.append('"');
}

void write_driver_double(Buffer& out, double number) {
  if (std::isnan(number)) {
    out.append("NaN");
  } else if (std::isinf(number)) {
    out.append(number < 0 ? "-Infinity" : "Infinity");
  } else if (std::abs(number) == std::numeric_limits<double>::denorm_min()) {
    out.append(number < 0 ? "-4.9E-324" : "4.9E-324");
  } else {
    connect::JsonWriter{{out, out}}.float64(number);
  }
}

int last_digits_exponent(std::string_view number) {
  const std::string_view mantissa = number.substr(0, number.find_first_of("eE"));
  std::string_view power = number.substr(std::min(mantissa.size() + 1, number.size()));
  if (power.starts_with('+')) power.remove_prefix(1);
  const std::size_t fraction = mantissa.size() - std::min(mantissa.find('.'), mantissa.size() - 1);
  return parse_integer<std::int16_t>(power).value_or(0) + 1 - static_cast<int>(fraction);
}

void write_driver_decimal(Buffer& out, std::string_view number, int exponent) {
  std::string digits;
  std::ranges::copy_if(number.substr(0, number.find_first_of("eE")), std::back_inserter(digits),
                       is_digit);
  const auto size = std::ssize(digits) + last_digits_exponent(number) - exponent;
  digits.resize(static_cast<std::size_t>(std::max(size, 0L)), '0');
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) digits += '0';
  if (number.starts_with('-')) out.append('-');
  // IEEE 754 writes an exponent for all but whole numbers and fractions from a millionth up.
  const auto leading = exponent + std::ssize(digits) - 1;
  if (exponent > 0 || leading < -6) {
    if (digits.size() > 1) digits.insert(1, 1, '.');
    digits += fmt::format("E{:+}", leading);
  } else if (exponent < 0) {
    digits.insert(0, static_cast<std::size_t>(std::max(-leading, 0L)), '0');
    digits.insert(digits.end() + exponent, '.');
  }
  out.append(digits);
}

}  // namespace tidemark::debezium
