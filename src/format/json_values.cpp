#include "format/json_values.h"

#include <algorithm>

#include "core/error.h"
#include "core/numbers.h"
#include "format/array_reader.h"
#include "format/bytea.h"
#include "format/json_text.h"
#include "format/temporal.h"

namespace tidemark {
namespace {

bool skip(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

bool skip_digits(std::string_view& text) {
  const std::size_t before = text.size();
  while (!text.empty() && is_digit(text.front())) text.remove_prefix(1);
  return text.size() < before;
}

bool is_number(std::string_view text) {
  skip(text, '-');
  if (!skip(text, '0') && !skip_digits(text)) return false;
  if (skip(text, '.') && !skip_digits(text)) return false;
  if (skip(text, 'e')) {
    if (!skip(text, '+')) skip(text, '-');
    if (!skip_digits(text)) return false;
  }
  return text.empty();
}

void write_text(Buffer& out, std::string_view text, const Type& /*type*/) {
  write_json_string(out, text);
}

void write_bool(Buffer& out, std::string_view text, const Type& /*type*/) {
  if (text != "t" && text != "f") throw MalformedValue{"t or f"};
  out.append(text == "t" ? std::string_view{"true"} : std::string_view{"false"});
}

void write_number(Buffer& out, std::string_view text, const Type& /*type*/) {
  if (is_number(text)) {
    out.append(text);
  } else if (text == "NaN" || text == "Infinity" || text == "-Infinity") {
    write_json_string(out, text);
  } else {
    throw MalformedValue{"a number"};
  }
}

// The server has checked the syntax, so a raw line break can only be white space.
void write_embedded(Buffer& out, std::string_view text, const Type& /*type*/) {
  if (text.empty()) throw MalformedValue{"JSON"};
  if (text.find('\n') == std::string_view::npos && text.find('\r') == std::string_view::npos) {
    out.append(text);
    return;
  }
  const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
  out.advance_to(std::ranges::replace_copy_if(text, out.reserve(text.size()), is_break, ' ').out);
}

void write_bytea_digits(Buffer& out, std::string_view text) {
  for_each_bytea_piece(text, [&out](std::string_view bytes) { write_base64(out, bytes); });
}

template <void (*write_content)(Buffer&, std::string_view)>
void write_quoted(Buffer& out, std::string_view text, const Type& /*type*/) {
  out.append('"');
  write_content(out, text);
  out.append('"');
}

void write_array(Buffer& out, std::string_view text, const Type& type) {
  using Token = ArrayReader::Token;
  const JsonValueWriter write_element = json_value_writer(type.element->kind);
  ArrayReader reader{text, type.delimiter};
  while (true) {
    switch (reader.next()) {
      case Token::Open: out.append('['); break;
      case Token::Close: out.append(']'); break;
      case Token::Separator: out.append(','); break;
      case Token::Null: out.append("null"); break;
      case Token::Element: write_element(out, reader.element(), *type.element); break;
      case Token::End: return;
    }
  }
}

}  // namespace

JsonValueWriter json_value_writer(TypeKind kind) {
  switch (kind) {
    case TypeKind::Text:
    case TypeKind::Numeric: return write_text;
    case TypeKind::Bool: return write_bool;
    case TypeKind::Integer:
    case TypeKind::Float: return write_number;
    case TypeKind::Json: return write_embedded;
    case TypeKind::Bytea: return write_quoted<write_bytea_digits>;
    case TypeKind::Date: return write_quoted<write_iso_date>;
    case TypeKind::Time: return write_quoted<write_iso_time>;
    case TypeKind::LocalTimestamp: return write_quoted<write_iso_local_timestamp>;
    case TypeKind::UtcTimestamp: return write_quoted<write_iso_utc_timestamp>;
    case TypeKind::Interval: return write_quoted<write_iso_interval>;
    case TypeKind::Array: return write_array;
  }
  broken_invariant("every kind of type has a JSON writer");
}

}  // namespace tidemark
