#include "transform/lua/decimal.h"

#include <fmt/core.h>
#include <gmpxx.h>

#include <algorithm>
#include <cmath>

#include "core/numbers.h"

namespace tidemark::lua {
namespace {

constexpr std::size_t kPlacesAddedByDivision = 20;

// The number is `digits` divided by ten to the power of `scale`.
struct Scaled {
  mpz_class digits;
  std::size_t scale = 0;
};

bool is_finite(std::string_view number) { return is_digit(number.back()); }

mpz_class power_of_ten(std::size_t exponent) {
  mpz_class power;
  mpz_ui_pow_ui(power.get_mpz_t(), 10, exponent);
  return power;
}

std::optional<Scaled> scaled(std::string_view number) {
  if (!is_finite(number) || number.size() > kMostDecimalDigits) return std::nullopt;
  std::string digits{number};
  const std::size_t point = digits.find('.');
  if (point == std::string::npos) return Scaled{mpz_class{digits, 10}};
  digits.erase(point, 1);
  return Scaled{mpz_class{digits, 10}, digits.size() - point};
}

std::string text_of(const Scaled& number) {
  std::string text = mpz_class{abs(number.digits)}.get_str();
  if (text.size() <= number.scale) text.insert(0, number.scale + 1 - text.size(), '0');
  if (number.scale > 0) text.insert(text.size() - number.scale, 1, '.');
  return number.digits < 0 ? '-' + text : text;
}

mpz_class rounded_quotient(const mpz_class& a, const mpz_class& b) {
  return sgn(a) * sgn(b) * (((2 * abs(a)) + abs(b)) / (2 * abs(b)));
}

// Orders the numbers that their signs or kinds tell apart.
int rank_of(std::string_view plain) {
  if (plain == "NaN") return 3;
  if (plain == "0") return 0;
  return (plain.starts_with('-') ? -1 : 1) * (is_finite(plain) ? 1 : 2);
}

}  // namespace

std::optional<std::string> parse_decimal(std::string_view text) {
  if (text == "NaN" || text == "Infinity" || text == "-Infinity") return std::string{text};
  const std::size_t mark = std::min(text.find_first_of("eE"), text.size());
  std::string_view power = mark == text.size() ? "0" : text.substr(mark + 1);
  if (power.starts_with('+')) power.remove_prefix(1);
  const auto exponent = parse_integer<std::int16_t>(power);
  const bool is_negative = text.starts_with('-');
  std::string digits{text.substr(0, mark).substr(is_negative || text.starts_with('+') ? 1 : 0)};
  const std::size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  if (!exponent || digits.empty() || !std::ranges::all_of(digits, is_digit) ||
      digits.size() + std::abs(*exponent) > kMostDecimalDigits)
    return std::nullopt;
  const auto scale = static_cast<std::ptrdiff_t>(digits.size() - point) - *exponent;
  digits.append(std::max<std::ptrdiff_t>(-scale, 0), '0');
  return text_of({mpz_class{(is_negative ? "-" : "") + digits, 10},
                  static_cast<std::size_t>(std::max<std::ptrdiff_t>(scale, 0))});
}

std::string decimal_of(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  const std::string text = fmt::format("{}", number + 0.0);
  return text.find('e') == std::string::npos ? text : parse_decimal(text).value_or("NaN");
}

std::string_view plain_decimal(std::string_view number) {
  if (number.find('.') != std::string_view::npos) {
    number = number.substr(0, number.find_last_not_of('0') + 1);
    if (number.ends_with('.')) number.remove_suffix(1);
  }
  return number == "-0" ? "0" : number;
}

std::strong_ordering compare_decimals(std::string_view a, std::string_view b) {
  a = plain_decimal(a);
  b = plain_decimal(b);
  const int rank = rank_of(a);
  if (rank != rank_of(b) || std::abs(rank) != 1) return rank <=> rank_of(b);
  if (rank < 0) std::swap(a, b);
  const auto whole_digits = [](std::string_view n) { return std::min(n.find('.'), n.size()); };
  return whole_digits(a) != whole_digits(b) ? whole_digits(a) <=> whole_digits(b) : a <=> b;
}

std::optional<std::string> calculate(std::string_view a, Operator op, std::string_view b) {
  std::optional<Scaled> x = scaled(a);
  std::optional<Scaled> y = scaled(b);
  if (!x || !y) return std::nullopt;
  if (op == Operator::Multiply) return text_of({x->digits * y->digits, x->scale + y->scale});
  const std::size_t scale = std::max(x->scale, y->scale);
  if (x->scale < scale) x->digits *= power_of_ten(scale - x->scale);
  if (y->scale < scale) y->digits *= power_of_ten(scale - y->scale);
  if (op == Operator::Add) return text_of({x->digits + y->digits, scale});
  if (op == Operator::Subtract) return text_of({x->digits - y->digits, scale});
  if (y->digits == 0) return std::nullopt;
  if (op == Operator::Divide) {
    const std::size_t places = scale + kPlacesAddedByDivision;
    const std::string quotient =
        text_of({rounded_quotient(x->digits * power_of_ten(places), y->digits), places});
    return std::string{plain_decimal(quotient)};
  }
  mpz_class quotient;
  mpz_class rest;
  mpz_fdiv_qr(quotient.get_mpz_t(), rest.get_mpz_t(), x->digits.get_mpz_t(), y->digits.get_mpz_t());
  return text_of(op == Operator::Modulo ? Scaled{rest, scale} : Scaled{quotient});
}

std::optional<std::string> round_decimal(std::string_view number, std::size_t places) {
  const std::optional<Scaled> x = scaled(number);
  if (!x || places > kMostDecimalDigits) return std::nullopt;
  return text_of(
      {rounded_quotient(x->digits * power_of_ten(places), power_of_ten(x->scale)), places});
}

}  // namespace tidemark::lua
