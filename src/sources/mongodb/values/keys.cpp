#include "sources/mongodb/values/keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include "core/bad_bytes.h"
#include "core/numbers.h"
#include "format/json_members.h"
#include "format/json_text.h"
#include "sources/mongodb/values/extended_json.h"

namespace tidemark::mongodb {
namespace {

constexpr std::size_t kObjectIdDigits = 24;

bool is_object_id_text(std::string_view text) {
  return text.size() == kObjectIdDigits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_json_key(std::string_view text) {
  return text.starts_with('{') || text.starts_with('"') || text == "true" || text == "false" ||
         text == "null" ||
         (text.size() > (text.starts_with('-') ? 1 : 0) &&
          std::ranges::all_of(text.substr(text.starts_with('-') ? 1 : 0), is_digit));
}

// A finite number as `digits` times a power of ten, with no zero at either end of the digits.
struct Scientific {
  std::string digits;
  int exponent = 0;

  static Scientific of(std::string_view text) {
    const std::string_view mantissa = text.substr(0, text.find_first_of("eE"));
    std::string_view power = text.substr(std::min(mantissa.size() + 1, text.size()));
    if (power.starts_with('+')) power.remove_prefix(1);
    Scientific number{.exponent = parse_integer<int>(power).value_or(0)};
    if (const std::size_t point = mantissa.find('.'); point != std::string_view::npos)
      number.exponent -= static_cast<int>(mantissa.size() - point - 1);
    std::ranges::copy_if(mantissa, std::back_inserter(number.digits), is_digit);
    number.digits.erase(0, number.digits.find_first_not_of('0'));
    for (; number.digits.ends_with('0'); ++number.exponent) number.digits.pop_back();
    return number;
  }

  friend bool operator==(const Scientific&, const Scientific&) = default;
};

void write_double_key(double number, Buffer& out) {
  constexpr double kBeyondInt64 = 0x1p63;
  if (number == std::trunc(number) && number >= -kBeyondInt64 && number < kBeyondInt64) {
    out.append_number(static_cast<std::int64_t>(number));
    return;
  }
  const std::string_view infinity = number > 0 ? "Infinity" : "-Infinity";
  const std::string finite = fmt::format("{}", number);
  const std::string_view text = std::isinf(number) ? infinity : finite;
  out.append(fmt::format(R"({{"$numberDouble":"{}"}})", std::isnan(number) ? "NaN" : text));
}

void write_decimal_key(const Element& value, Buffer& out) {
  bson_decimal128_t decimal{};
  std::array<char, BSON_DECIMAL128_STRING> spelled{};
  bson_iter_decimal128(value.get(), &decimal);
  bson_decimal128_to_string(&decimal, spelled.data());
  const std::string_view text = spelled.data();
  const std::string_view sign = text.starts_with('-') ? "-" : "";
  const Scientific exact = Scientific::of(text);
  double nearest = 0;
  std::from_chars(text.begin(), text.end(), nearest);
  // Zero, an infinity and NaN have no digits. No double needs more than 767.
  if (exact.digits.empty() || exact == Scientific::of(fmt::format("{:.766e}", nearest))) {
    write_double_key(nearest, out);
    return;
  }
  const auto whole = exact.exponent < 0
                         ? std::nullopt
                         : parse_integer<std::int64_t>(
                               fmt::format("{}{}{:0<{}}", sign, exact.digits, "", exact.exponent));
  out.append(
      whole ? std::to_string(*whole)
            : fmt::format(R"({{"$numberDecimal":"{}{}E{}"}})", sign, exact.digits, exact.exponent));
}

void write_key_json(const Element& value, Buffer& out) {
  const bson_type_t type = value.type();
  if (type == BSON_TYPE_INT32 || type == BSON_TYPE_INT64) {
    out.append_number(value.integer());
  } else if (type == BSON_TYPE_DOUBLE) {
    write_double_key(bson_iter_double(value.get()), out);
  } else if (type == BSON_TYPE_DECIMAL128) {
    write_decimal_key(value, out);
  } else if (type == BSON_TYPE_SYMBOL) {
    write_json_string(out, value.text());
  } else if (type == BSON_TYPE_DOCUMENT || type == BSON_TYPE_ARRAY) {
    const bool has_names = type == BSON_TYPE_DOCUMENT;
    bool is_first = true;
    out.append(has_names ? '{' : '[');
    value.document().for_each([&](const Element& member) {
      if (!std::exchange(is_first, false)) out.append(',');
      if (has_names) out.append(json_string(member.name()) + ':');
      write_key_json(member, out);
    });
    out.append(has_names ? '}' : ']');
  } else {
    write_extended_json(value, out);
  }
}

}  // namespace

void write_key(const Element& id, Buffer& out) {
  const bool is_string = id.type() == BSON_TYPE_UTF8 || id.type() == BSON_TYPE_SYMBOL;
  const std::string_view text = is_string ? id.text() : "";
  if (id.type() == BSON_TYPE_OID) {
    char* const digits = out.reserve(kObjectIdDigits + 1);
    bson_oid_to_string(bson_iter_oid(id.get()), digits);
    out.advance_to(digits + kObjectIdDigits);
  } else if (text.empty() || is_object_id_text(text) || is_json_key(text) ||
             text.find('\0') != std::string_view::npos) {
    write_key_json(id, out);
  } else {
    out.append(text);
  }
}

std::string key_text(const Element& id) {
  Buffer text;
  write_key(id, text);
  return std::string{text.view()};
}

std::optional<Bson> parse_key(std::string_view marked) try {
  const std::string text = restore_bad_bytes(marked);
  if (is_object_id_text(text))
    return Bson::from_json(fmt::format(R"({{"_id":{{"$oid":"{}"}}}})", text));
  if (!is_json_key(text)) return Bson::of("_id", text);
  if (!is_json(text)) return std::nullopt;
  Bson key = Bson::from_json(fmt::format(R"({{"_id":{}}})", text));
  // No key is a pattern or an operator, and in a query either would match other documents.
  bool is_query = key["_id"].type() == BSON_TYPE_REGEX || key["_id"].type() == BSON_TYPE_UNDEFINED;
  key["_id"].document().for_each([&](const Element& member) {
    const std::string_view name = member.name();
    is_query |= name.starts_with('$') && name != "$ref" && name != "$id" && name != "$db";
  });
  return is_query ? std::nullopt : std::optional{std::move(key)};
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

}  // namespace tidemark::mongodb
