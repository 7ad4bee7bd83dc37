#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Exact arithmetic on numbers as the server prints them: digits with an optional sign and point,
// NaN, Infinity or -Infinity.
namespace tidemark::lua {

// The most digits in an operand or a result. Comparing has no limit.
inline constexpr std::size_t kMostDecimalDigits = 2000;

enum class Operator : std::uint8_t { Add, Subtract, Multiply, Divide, FloorDivide, Modulo };

// Parses a number, which may have an exponent. Nothing for what is no number, or would be too long.
std::optional<std::string> parse_decimal(std::string_view text);
// The shortest decimal that reads back as the same float.
std::string decimal_of(double number);

// NaN is above all others and equal to itself, as in PostgreSQL.
std::strong_ordering compare_decimals(std::string_view a, std::string_view b);
// Without zeros at the end of its fraction, so that equal numbers have equal texts.
std::string_view plain_decimal(std::string_view number);

// These give nothing for a division by zero, or an operand that is not finite or is too long. A
// quotient is rounded to 20 more places than its operands have.
std::optional<std::string> calculate(std::string_view a, Operator op, std::string_view b);
// Halves go away from zero.
std::optional<std::string> round_decimal(std::string_view number, std::size_t places);

}  // namespace tidemark::lua
