#include "format/connect/json_writer.h"

#include <array>
#include <charconv>
#include <cmath>

#include "core/numbers.h"
#include "format/json_text.h"

namespace tidemark::connect {
namespace {

// The shortest digits that read back, plain from 0.001 up to 10^7 and otherwise as 1.0E10.
template <typename Number>
void write_java_number(Buffer& out, Number value) {
  if (!std::isfinite(value)) {
    out.append(std::isnan(value) ? "\"NaN" : "\"");
    if (std::isinf(value)) out.append(value < 0 ? "-Infinity" : "Infinity");
    out.append('"');
    return;
  }
  const Number size = std::abs(value);
  const bool is_plain = size == 0 || (size >= static_cast<Number>(1e-3) && size < 10'000'000);
  std::array<char, 64> room{};
  const std::string_view text{
      room.data(),
      std::to_chars(room.data(), room.data() + room.size(), value,
                    is_plain ? std::chars_format::fixed : std::chars_format::scientific)
          .ptr};
  const std::string_view digits = text.substr(0, text.find('e'));
  out.append(digits);
  if (digits.find('.') == std::string_view::npos) out.append(".0");
  if (is_plain) return;
  out.append(text[digits.size() + 1] == '-' ? "E-" : "E");
  out.append_number(parse_integer<int>(text.substr(digits.size() + 2)).value_or(0));
}

bool is_json_object(const Schema& schema) {
  return schema.kind == Kind::Map && schema.parts[0].kind == Kind::String;
}

bool is_pair_list(const Schema& schema) {
  return schema.kind == Kind::Map && !is_json_object(schema);
}

}  // namespace

void JsonWriter::float32(float value) { write_java_number(out(), value); }

void JsonWriter::float64(double value) { write_java_number(out(), value); }

void JsonWriter::string(std::string_view text) { write_jackson_string(out(), text, true); }

void JsonWriter::bytes(std::string_view bytes) {
  out().append('"');
  write_base64(out(), bytes);
  out().append('"');
}

void JsonWriter::begin_items(const Schema& schema, std::size_t /*count*/) {
  out().append(is_json_object(schema) ? '{' : '[');
}

void JsonWriter::item(const Schema& schema, bool first) {
  if (!first) out().append(',');
  if (is_pair_list(schema)) out().append('[');
}

void JsonWriter::between(const Schema& map) { out().append(is_pair_list(map) ? ',' : ':'); }

void JsonWriter::after_entry(const Schema& map) {
  if (is_pair_list(map)) out().append(']');
}

void JsonWriter::end_items(const Schema& schema) {
  out().append(is_json_object(schema) ? '}' : ']');
}

void HeaderWriter::string(std::string_view text) {
  out().append('"');
  for (const char c : text) {
    if (c == '"' || c == '\\') out().append('\\');
    out().append(c);
  }
  out().append('"');
}

void HeaderWriter::field(const Field& field, bool first) {
  if (!first) out().append(',');
  string(field.name);
  out().append(':');
}

// Java would print the array's address, which is of no use as a key.
void StringWriter::bytes(std::string_view bytes) { write_base64(out(), bytes); }

void StringWriter::field(const Field& field, bool /*first*/) {
  field_start_ = out().size();
  if (field_start_ != struct_start_ || !out().view().ends_with("Struct{")) out().append(',');
  out().append(field.name);
  out().append('=');
}

}  // namespace tidemark::connect
