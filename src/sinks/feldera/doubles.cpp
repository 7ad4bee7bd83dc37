#include "sinks/feldera/doubles.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "core/numbers.h"
#include "format/malformed_value.h"

namespace tidemark::feldera {
namespace {

constexpr int kLargestPower = std::numeric_limits<double>::max_exponent10;
constexpr std::uint64_t kLargestSignificand = std::numeric_limits<std::uint64_t>::max();
constexpr int kMostSignificandDigits = 20;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// With correct rounding.
template <typename Float>
Float parse_exactly(std::string_view number) {
  Float value{};
  const char* const end = number.data() + number.size();
  const auto result = std::from_chars(number.data(), number.data() + number.size(), value);
  if (result.ec != std::errc{} || result.ptr != end || !std::isfinite(value))
    throw MalformedValue{"a number"};
  return value;
}

double power_of_ten(int exponent) {
  static const auto powers_of_ten = [] {
    std::array<double, kLargestPower + 1> powers{};
    for (std::size_t i = 0; i < powers.size(); ++i)
      powers.at(i) = parse_exactly<double>(fmt::format("1e{}", i));
    return powers;
  }();
  if (exponent > kLargestPower) return kInfinity;
  return powers_of_ten.at(exponent);
}

// significand × 10^exponent.
struct Spelling {
  std::uint64_t significand = 0;
  int exponent = 0;

  [[nodiscard]] std::string text() const { return fmt::format("{}e{}", significand, exponent); }

  [[nodiscard]] double as_feldera_reads_it() const {
    if (significand == 0) return 0;
    auto value = static_cast<double>(significand);
    int left = exponent;
    for (; left < -kLargestPower; left += kLargestPower) value /= power_of_ten(kLargestPower);
    return left >= 0 ? value * power_of_ten(left) : value / power_of_ten(-left);
  }
};

// The significands that are whole doubles and lie around magnitude ÷ 10^exponent. The parser rounds
// every other to one of them, and those further off cannot give `magnitude`.
std::array<double, 5> significands_near(double magnitude, int exponent) {
  double middle = magnitude;
  for (; exponent < -kLargestPower; exponent += kLargestPower)
    middle *= power_of_ten(kLargestPower);
  middle = std::round(exponent >= 0 ? middle / power_of_ten(exponent)
                                    : middle * power_of_ten(-exponent));
  const auto below = [](double whole) { return std::floor(std::nextafter(whole, -kInfinity)); };
  const auto above = [](double whole) { return std::ceil(std::nextafter(whole, kInfinity)); };
  return {middle, below(middle), above(middle), below(below(middle)), above(above(middle))};
}

// Among equally close spellings, one that an exact parser reads as `magnitude` too is preferred, so
// that a Feldera with a better parser gets the same value.
Spelling closest_spelling(double magnitude) {
  constexpr auto kBeyondSignificands = static_cast<double>(kLargestSignificand);
  const int leading = static_cast<int>(std::floor(std::log10(magnitude)));
  Spelling best;
  double least_error = kInfinity;
  for (int exponent = leading - kMostSignificandDigits; exponent <= leading + 1; ++exponent) {
    for (const double whole : significands_near(magnitude, exponent)) {
      if (whole < 1 || whole > kBeyondSignificands) continue;
      const Spelling spelling{
          whole == kBeyondSignificands ? kLargestSignificand : static_cast<std::uint64_t>(whole),
          exponent};
      const double error = std::abs(spelling.as_feldera_reads_it() - magnitude);
      if (error == 0 && std::strtod(spelling.text().c_str(), nullptr) == magnitude) return spelling;
      if (error >= least_error) continue;
      best = spelling;
      least_error = error;
    }
  }
  return best;
}

}  // namespace

double read_double(std::string_view number) {
  const bool negative = number.starts_with('-');
  if (negative) number.remove_prefix(1);
  Spelling spelling;
  bool in_fraction = false;
  bool is_full = false;
  for (; !number.empty() && number.front() != 'e' && number.front() != 'E';
       number.remove_prefix(1)) {
    if (number.front() == '.') {
      in_fraction = true;
      continue;
    }
    // Digits beyond 64 bits are dropped.
    const auto digit = static_cast<std::uint64_t>(number.front() - '0');
    is_full = is_full || spelling.significand > (kLargestSignificand - digit) / 10;
    if (!is_full) spelling.significand = (spelling.significand * 10) + digit;
    spelling.exponent += (is_full ? 1 : 0) - (in_fraction ? 1 : 0);
  }
  if (!number.empty()) {
    number.remove_prefix(number.substr(1).starts_with('+') ? 2 : 1);
    spelling.exponent += parse_integer<std::int16_t>(number).value_or(0);
  }
  return negative ? -spelling.as_feldera_reads_it() : spelling.as_feldera_reads_it();
}

bool write_double(Buffer& out, std::string_view number) {
  const auto value = parse_exactly<double>(number);
  if (read_double(number) == value) {
    out.append(number);
    return true;
  }
  if (value < 0) out.append('-');
  const Spelling closest = closest_spelling(std::abs(value));
  out.append(closest.text());
  return closest.as_feldera_reads_it() == std::abs(value);
}

// A float's shortest spelling can lie so near the middle between two floats that the double rounds
// the wrong way. The float's own value, as a double, is far from there.
void write_real(Buffer& out, std::string_view number) {
  const auto value = parse_exactly<float>(number);
  if (static_cast<float>(read_double(number)) == value) {
    out.append(number);
  } else {
    out.append(fmt::format("{}", static_cast<double>(value)));
  }
}

}  // namespace tidemark::feldera
