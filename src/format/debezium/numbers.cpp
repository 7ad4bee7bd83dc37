#include "core/numbers.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "format/debezium/mapping.h"
#include "format/malformed_value.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

struct Decimal {
  bool negative = false;
  std::string_view whole;
  std::string_view fraction;
};

Decimal read_decimal(std::string_view text) {
  if (text == "NaN" || text.ends_with("Infinity")) {
    throw CannotConvert{"NaN or infinite",
                        R"(set decimals = "string" under the sink's [debezium])"};
  }
  Decimal number{text.starts_with('-')};
  text.remove_prefix(number.negative ? 1 : 0);
  number.whole = text.substr(0, text.find('.'));
  number.fraction = text.substr(std::min(text.size(), number.whole.size() + 1));
  if (number.whole.empty() || !std::ranges::all_of(number.whole, is_digit) ||
      !std::ranges::all_of(number.fraction, is_digit)) {
    throw MalformedValue{"a number"};
  }
  return number;
}

std::string_view without_trailing_zeros(std::string_view digits) {
  return digits.substr(0, digits.find_last_not_of('0') + 1);
}

// The number times ten to the scale, as Java's BigInteger gives it: two's complement, big-endian,
// and as short as can be.
std::string unscaled_bytes(const Decimal& number, int scale) {
  std::string digits{number.whole};
  digits += number.fraction;
  const auto wanted =
      static_cast<std::size_t>(std::max<std::ptrdiff_t>(std::ssize(number.whole) + scale, 0));
  if (without_trailing_zeros(digits).size() > wanted) throw MalformedValue{"within its scale"};
  digits.resize(wanted, '0');

  // Least significant byte first, until the end. Sixteen digits at a time leave room for the carry.
  std::string bytes;
  for (std::size_t at = 0; at < digits.size(); at += 16) {
    std::uint64_t carry = 0;
    std::uint64_t factor = 1;
    for (const char digit : std::string_view{digits}.substr(at, 16)) {
      carry = (carry * 10) + static_cast<std::uint64_t>(digit - '0');
      factor *= 10;
    }
    for (char& byte : bytes) {
      carry += static_cast<unsigned char>(byte) * factor;
      byte = static_cast<char>(carry);
      carry >>= 8U;
    }
    for (; carry != 0; carry >>= 8U) bytes += static_cast<char>(carry);
  }
  bytes += '\0';
  if (number.negative) {
    unsigned carry = 1;
    for (char& byte : bytes) {
      carry += 0xFFU - static_cast<unsigned char>(byte);
      byte = static_cast<char>(carry);
      carry >>= 8U;
    }
  }
  const auto sign_of = [](char byte) { return static_cast<signed char>(byte) < 0 ? '\xFF' : '\0'; };
  while (bytes.size() > 1 && bytes.back() == sign_of(bytes[bytes.size() - 2])) bytes.pop_back();
  std::ranges::reverse(bytes);
  return bytes;
}

void write_decimal_string(Writer& out, std::string_view text, std::optional<int> scale) {
  if (text == "NaN") {
    out.string("NAN");
  } else if (text.ends_with("Infinity")) {
    out.string(text.starts_with('-') ? "NEGATIVE_INFINITY" : "POSITIVE_INFINITY");
  } else if (const Decimal number = read_decimal(text);
             !scale || std::ssize(number.fraction) == std::max(*scale, 0)) {
    out.string(text);
  } else {
    // Only a default is written with another scale than its column's.
    std::string fraction{number.fraction};
    fraction.resize(static_cast<std::size_t>(std::max(*scale, 0)), '0');
    out.string(fmt::format("{}{}{}", text.substr(0, text.find('.')), fraction.empty() ? "" : ".",
                           fraction));
  }
}

Mapping map_variable_decimal() {
  Schema schema = struct_of("io.debezium.data.VariableScaleDecimal", 1,
                            {{"scale", plain(Kind::Int32)}, {"value", plain(Kind::Bytes)}});
  schema.doc = "Variable scaled decimal";
  return make_mapping(
      schema,
      [schema](Writer& out, std::string_view text) {
        const Decimal number = read_decimal(text);
        const auto scale = static_cast<int>(without_trailing_zeros(number.fraction).size());
        Fields fields{out, schema};
        fields.next().integer(scale);
        fields.next().bytes(unscaled_bytes(number, scale));
        fields.end();
      },
      "0");
}

Mapping map_decimal(std::optional<int> scale, std::optional<int> precision, Decimals mode) {
  if (mode == Decimals::Double) {
    return make_mapping(
        plain(Kind::Double),
        [](Writer& out, std::string_view text) { out.float64(read_float<double>(text)); }, "0");
  }
  if (mode == Decimals::String) {
    return make_mapping(
        plain(Kind::String),
        [scale](Writer& out, std::string_view text) { write_decimal_string(out, text, scale); },
        "0");
  }
  if (!scale) return map_variable_decimal();
  Schema schema = named(Kind::Bytes, "org.apache.kafka.connect.data.Decimal");
  schema.parameters = {{"scale", std::to_string(*scale)}};
  if (precision)
    schema.parameters.emplace_back("connect.decimal.precision", std::to_string(*precision));
  return make_mapping(
      std::move(schema),
      [scale = *scale](Writer& out, std::string_view text) {
        out.decimal(text, unscaled_bytes(read_decimal(text), scale));
      },
      "0");
}

Mapping map_numeric(std::int32_t modifier, Decimals mode) {
  if (modifier < 4) return map_decimal(std::nullopt, std::nullopt, mode);
  // Sixteen bits of precision, and eleven of scale with a sign.
  const auto bits = static_cast<unsigned>(modifier - 4);
  return map_decimal(static_cast<int>((bits & 0x7FFU) ^ 1024U) - 1024,
                     static_cast<int>(bits >> 16U), mode);
}

// The server stores a count of the smallest coin, and prints it for us as dollars and cents.
Mapping map_money(const Options& options) {
  const auto scale = static_cast<std::size_t>(options.money_digits);
  const Mapping decimal = map_decimal(options.money_digits, std::nullopt, options.decimals);
  return make_mapping(
      decimal.schema,
      [write = decimal.write, scale](Writer& out, std::string_view text) {
        std::string digits;
        std::ranges::copy_if(text, std::back_inserter(digits), is_digit);
        digits.erase(0, digits.find_first_not_of('0'));
        digits.insert(0, scale + 1 - std::min(digits.size(), scale + 1), '0');
        if (scale > 0) digits.insert(digits.size() - scale, 1, '.');
        write(out, text.starts_with('-') ? '-' + digits : digits);
      },
      "0");
}

Mapping map_bits(std::int32_t length) {
  if (length == 1) {
    return make_mapping(
        plain(Kind::Boolean), [](Writer& out, std::string_view text) { out.boolean(text == "1"); },
        "0");
  }
  Schema schema = named(Kind::Bytes, "io.debezium.data.Bits");
  schema.parameters = {
      {"length", std::to_string(length < 0 ? std::numeric_limits<int>::max() : length)}};
  return make_mapping(
      std::move(schema),
      [](Writer& out, std::string_view text) {
        text.remove_prefix(std::min(text.size(), text.find('1')));
        std::string bytes((text.size() + 7) / 8, '\0');
        for (std::size_t i = 0; i < text.size(); ++i) {
          if (text[text.size() - 1 - i] != '1') continue;
          bytes[i / 8] =
              static_cast<char>(static_cast<unsigned char>(bytes[i / 8]) | 1U << (i % 8));
        }
        out.bytes(bytes);
      },
      "");
}

template <typename Integer>
Mapping map_integer(Kind kind) {
  return make_mapping(
      plain(kind),
      [](Writer& out, std::string_view text) {
        const auto value = parse_integer<Integer>(text);
        if (!value) throw MalformedValue{"a whole number"};
        out.integer(*value);
      },
      "0");
}

}  // namespace

template <typename Number>
Number read_float(std::string_view text) {
  Number value{};
  const char* const first = text.data();
  const char* const last = first + text.size();
  const auto [stop, error] = std::from_chars(first, last, value);
  if (error == std::errc::result_out_of_range) {
    throw CannotConvert{"beyond a double",
                        R"(set decimals = "string" under the sink's [debezium])"};
  }
  if (error != std::errc{} || stop != last) throw MalformedValue{"a number"};
  return value;
}
template float read_float(std::string_view);
template double read_float(std::string_view);

std::optional<Mapping> map_number(std::string_view type, std::int32_t modifier,
                                  const Options& options) {
  if (type == "bool") {
    return make_mapping(
        plain(Kind::Boolean), [](Writer& out, std::string_view text) { out.boolean(text == "t"); },
        "f");
  }
  if (type == "int2") return map_integer<std::int16_t>(Kind::Int16);
  if (type == "int4") return map_integer<std::int32_t>(Kind::Int32);
  if (type == "int8" || type == "oid") return map_integer<std::int64_t>(Kind::Int64);
  if (type == "float4") {
    return make_mapping(
        plain(Kind::Float),
        [](Writer& out, std::string_view text) { out.float32(read_float<float>(text)); }, "0");
  }
  if (type == "float8") return map_decimal(std::nullopt, std::nullopt, Decimals::Double);
  if (type == "numeric") return map_numeric(modifier, options.decimals);
  if (type == "money") return map_money(options);
  if (type == "bit" || type == "varbit") return map_bits(modifier);
  return std::nullopt;
}

}  // namespace tidemark::debezium
