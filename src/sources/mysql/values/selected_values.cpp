#include "sources/mysql/values/selected_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/bad_bytes.h"
#include "core/numbers.h"
#include "core/text.h"
#include "sources/mysql/client/bytes.h"
#include "sources/mysql/values/field_types.h"
#include "sources/mysql/values/spelling.h"

namespace tidemark::mysql {
namespace {

// ZEROFILL pads a SELECT's numbers.
std::string_view without_padding(std::string_view number) {
  while (number.size() > 1 && number.front() == '0' && is_digit(number[1])) number.remove_prefix(1);
  return number;
}

std::string_view without_empty_fraction(std::string_view time) {
  if (time.find('.') == std::string_view::npos) return time;
  time = time.substr(0, time.find_last_not_of('0') + 1);
  return time.substr(0, time.size() - (time.ends_with('.') ? 1 : 0));
}

template <typename Number>
std::optional<Number> read_real(std::string_view text) {
  Number number{};
  const char* const first = text.data();
  const auto [end, error] = std::from_chars(first, first + text.size(), number);
  return error == std::errc{} && end == first + text.size() && std::isfinite(number)
             ? std::optional{number}
             : std::nullopt;
}

bool is_made_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

std::optional<std::string> literal_if(bool is_valid, std::string literal) {
  return is_valid ? std::optional{std::move(literal)} : std::nullopt;
}

// An ENUM and a SET sort by their numbers, and compare with a string by their text. The catalog
// spells a label beyond the basic plane as a question mark, so such a one has only its text.
std::string label_literal(const ColumnType& type, std::string_view text) {
  std::uint64_t number = 0;
  for (const std::string_view label :
       type.family == Family::Set ? split(text, ',') : std::vector{text}) {
    const auto place =
        static_cast<std::size_t>(std::ranges::find(type.labels, label) - type.labels.begin());
    if (place == type.labels.size()) return text.empty() ? "0" : text_literal(text);
    number = type.family == Family::Set ? number | (std::uint64_t{1} << place) : place + 1;
  }
  return std::to_string(number);
}

}  // namespace

// A SELECT prints six digits of a FLOAT.
std::string selected_as(const ColumnType& type, const std::string& column) {
  return backquoted(column) +
         (type.family == Family::Float || type.family == Family::Double ? " * 1e0" : "");
}

ColumnType type_of_field(const Field& field, const Charsets& charsets) {
  constexpr unsigned kUnsigned = 32;
  const bool is_unsigned = (field.flags & kUnsigned) != 0;
  const unsigned scale = field.decimals > 6 ? 6 : field.decimals;
  switch (const auto type = static_cast<FieldType>(field.type)) {
    case FieldType::Tiny:
    case FieldType::Short:
    case FieldType::Int24:
    case FieldType::Long:
    case FieldType::LongLong: return {Family::Integer, integer_bytes(type), 0, is_unsigned};
    case FieldType::NewDecimal: {
      // Its length counts the point and the sign.
      const auto digits = static_cast<unsigned>(field.length) - (field.decimals > 0 ? 1 : 0) -
                          (is_unsigned ? 0 : 1);
      return {Family::Decimal, std::max(digits, field.decimals), field.decimals};
    }
    case FieldType::Float: return {Family::Float};
    case FieldType::Double: return {Family::Double};
    case FieldType::Bit: return {Family::Bit, static_cast<unsigned>(field.length)};
    case FieldType::Year: return {Family::Year};
    case FieldType::Date: return {Family::Date};
    case FieldType::Time: return {Family::Time, 0, scale};
    case FieldType::DateTime: return {Family::DateTime, 0, scale};
    case FieldType::Timestamp: return {Family::Timestamp, 0, scale};
    case FieldType::Json: return {Family::Json};
    default: break;
  }
  if (field.is_json)
    return {Family::Json, 0, 0, false, charsets.collation(field.collation).charset};
  const std::string& charset = charsets.collation(field.collation).charset;
  return charset == "binary" ? ColumnType{Family::Blob, 4}
                             : ColumnType{Family::Text, 4, 0, false, charset};
}

std::optional<std::string> literal_of(const ColumnType& type, const std::string& collation,
                                      std::string_view text) {
  switch (type.family) {
    case Family::Integer:
    case Family::Year:
    case Family::Decimal: {
      const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
      return literal_if(is_made_of(digits, "0123456789.") && is_digit(digits.front()) &&
                            std::ranges::count(digits, '.') <= 1,
                        std::string{text});
    }
    case Family::Float:
    case Family::Double: {
      const auto number = type.family == Family::Float
                              ? std::optional<double>{read_real<float>(text)}
                              : read_real<double>(text);
      return literal_if(number.has_value(), fmt::format("{:.17e}", number.value_or(0)));
    }
    case Family::Bit:
      return literal_if(is_made_of(text, "01"),
                        std::to_string(parse_integer<std::uint64_t>(text, 2).value_or(0)));
    case Family::Timestamp: text.remove_suffix(text.ends_with("+00") ? 3 : 0); [[fallthrough]];
    case Family::Date:
    case Family::Time:
    case Family::DateTime:
      return literal_if(is_made_of(text, "0123456789-:. "), fmt::format("'{}'", text));
    case Family::Enum:
    case Family::Set: return label_literal(type, text);
    case Family::Char:
    case Family::VarChar:
    case Family::Text:
      return literal_if(as_utf8(text) == text,
                        fmt::format("CONVERT({} USING {}) COLLATE {}", text_literal(text),
                                    backquoted(type.charset), backquoted(collation)));
    case Family::Uuid:
    case Family::Inet4:
    case Family::Inet6:
      return literal_if(is_made_of(text, "0123456789abcdef-:."), fmt::format("'{}'", text));
    default: {
      const std::string_view digits = text.substr(std::min<std::size_t>(2, text.size()));
      return literal_if(text.starts_with("\\x") && digits.size() % 2 == 0 &&
                            (digits.empty() || is_made_of(digits, "0123456789abcdef")),
                        fmt::format("x'{}'", digits));
    }
  }
}

SelectedRows::SelectedRows(std::vector<ColumnType> types, Charsets& charsets)
    : types_{std::move(types)} {
  for (const ColumnType& type : types_)
    charsets_.push_back(type.charset.empty() ? nullptr : &charsets.named(type.charset));
}

Row SelectedRows::spell(Row selected) {
  row_.begin(types_.size());
  for (std::size_t i = 0; i < types_.size(); ++i) {
    if (selected[i].has_text()) {
      add(types_[i], charsets_[i], selected[i].text());
    } else {
      row_.add(Value{});
    }
  }
  return row_.finish();
}

void SelectedRows::add(const ColumnType& type, const Charset* charset, std::string_view text) {
  if (charset != nullptr) {
    row_.add(text, *charset);
    return;
  }
  switch (type.family) {
    case Family::Integer:
    case Family::Year:
    case Family::Decimal: row_.add(Value{without_padding(text)}); break;
    case Family::Float:
      write_float(row_.write(), static_cast<float>(read_real<double>(text).value_or(NAN)));
      break;
    case Family::Double: write_double(row_.write(), read_real<double>(text).value_or(NAN)); break;
    case Family::Bit:
      write_bits(row_.write(), Bytes{text}.big_endian(text.size()), type.size);
      break;
    case Family::Time:
    case Family::DateTime: row_.add(Value{without_empty_fraction(text)}); break;
    case Family::Timestamp: {
      Buffer& out = row_.write();
      out.append(without_empty_fraction(text));
      out.append("+00");
      break;
    }
    case Family::Date:
    case Family::Json:
    case Family::Uuid:
    case Family::Inet4:
    case Family::Inet6: row_.add(Value{text}); break;
    default: write_bytea(row_.write(), text);
  }
}

}  // namespace tidemark::mysql
