#include "format/debezium/mapping.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/digest.h"
#include "core/text.h"
#include "format/array_reader.h"
#include "format/bytea.h"
#include "format/debezium/column_default.h"
#include "format/describe_row.h"
#include "format/json_text.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

template <std::size_t size>
bool is_among(std::string_view name, const std::array<std::string_view, size>& names) {
  return std::ranges::count(names, name) > 0;
}

Mapping map_text(Schema schema, const Options& options) {
  Mapping mapping = make_mapping(
      std::move(schema), [](Writer& out, std::string_view text) { out.string(text); }, "");
  mapping.placeholder = [text = options.placeholder](Writer& out) { out.string(text); };
  return mapping;
}

Mapping map_bytea(const Options& options) {
  Mapping mapping = map_raw_bytes(options);
  mapping.write = [raw = mapping.write](Writer& out, std::string_view text) {
    std::string bytes;
    for_each_bytea_piece(text, [&](std::string_view piece) { bytes += piece; });
    raw(out, bytes);
  };
  return mapping;
}

std::optional<Mapping> map_scalar(const Type& type, std::int32_t modifier, const Options& options) {
  constexpr std::array<std::string_view, 17> kPlainText{
      "text",      "varchar",  "bpchar",    "char",    "name",     "citext",
      "isbn",      "inet",     "cidr",      "macaddr", "macaddr8", "int4range",
      "int8range", "numrange", "daterange", "tsrange", "tstzrange"};
  static const std::map<std::string_view, std::string> named_text{
      {"uuid", "Uuid"}, {"json", "Json"},   {"jsonb", "Json"},
      {"xml", "Xml"},   {"ltree", "Ltree"}, {"tsvector", "Tsvector"}};

  const std::string_view name = type.standard_name;
  if (type.labels) {
    Schema schema = named(Kind::String, "io.debezium.data.Enum");
    schema.parameters = {{"allowed", join(*type.labels, ",")}};
    return map_text(std::move(schema), options);
  }
  if (is_among(name, kPlainText)) return map_text(plain(Kind::String), options);
  if (const auto found = named_text.find(name); found != named_text.end()) {
    return map_text(named(Kind::String, "io.debezium.data." + found->second), options);
  }
  if (name == "bytea") return map_bytea(options);
  for (TypeFamily* const family : {map_number, map_time, map_structure}) {
    if (auto mapping = family(name, modifier, options)) return mapping;
  }
  return std::nullopt;
}

void write_array(Writer& out, std::string_view text, const Schema& schema, const Mapping& element,
                 char delimiter) {
  using Token = ArrayReader::Token;
  std::size_t count = 0;
  std::size_t opened = 0;
  ArrayReader counter{text, delimiter};
  for (Token token = counter.next(); token != Token::End; token = counter.next()) {
    opened += token == Token::Open ? 1 : 0;
    count += token == Token::Element || token == Token::Null ? 1 : 0;
    if (opened > 1 || (token == Token::Null && !element.schema.optional)) {
      throw CannotConvert{
          opened > 1 ? "an array of several dimensions" : "an array of labels with a null",
          "exclude the column, or use format json"};
    }
  }
  out.begin_items(schema, count);
  ArrayReader reader{text, delimiter};
  for (std::size_t written = 0; written < count;) {
    const Token token = reader.next();
    if (token != Token::Element && token != Token::Null) continue;
    out.item(schema, written++ == 0);
    if (token == Token::Null) {
      out.null(element.schema);
    } else {
      element.write(out.present(element.schema), reader.element());
    }
  }
  out.end_items(schema);
}

// Java's UUID.nameUUIDFromBytes.
std::string uuid_named(std::string_view name) {
  std::string bytes = md5(name);
  bytes[6] = static_cast<char>((static_cast<unsigned char>(bytes[6]) & 0x0FU) | 0x30U);
  bytes[8] = static_cast<char>((static_cast<unsigned char>(bytes[8]) & 0x3FU) | 0x80U);
  std::string text = hex(bytes);
  for (const std::size_t at : {8, 13, 18, 23}) text.insert(at, 1, '-');
  return text;
}

Constant array_placeholder(std::string_view type, const Mapping& element, const Schema& schema,
                           const Options& options) {
  constexpr std::array<std::string_view, 5> kTexts{"text", "varchar", "bpchar", "json", "jsonb"};
  const bool is_numbers = type == "int4" || type == "int8" ||
                          (type == "date" && element.schema.name == "io.debezium.time.Date");
  std::vector<Constant> items;
  if (is_among(type, kTexts) || (type == "bytea" && options.binaries == Binaries::Bytes)) {
    items = {element.placeholder};
  } else if (type == "uuid") {
    items = {[name = options.placeholder](Writer& out) { out.string(uuid_named(name)); }};
  } else if (is_numbers) {
    for (const char byte : options.placeholder) {
      items.emplace_back([byte](Writer& out) { out.integer(static_cast<signed char>(byte)); });
    }
  } else {
    return {};
  }
  return [items, schema](Writer& out) {
    out.begin_items(schema, items.size());
    for (const Constant& item : items) {
      out.item(schema, &item == &items.front());
      item(out.present(schema.parts[0]));
    }
    out.end_items(schema);
  };
}

std::optional<Mapping> map_array(const Type& type, std::int32_t modifier, const Options& options) {
  constexpr std::array<std::string_view, 9> kUnmapped{
      "money", "name", "interval", "bit", "varbit", "xml", "point", "refcursor", "tsvector"};
  const Type& inner = *type.element;
  if (is_among(inner.standard_name, kUnmapped)) return std::nullopt;
  std::optional<Mapping> element =
      inner.is_domain || inner.element ? std::nullopt : map_scalar(inner, modifier, options);
  if (!element && options.unknown_types == UnknownTypes::Bytes) element = map_raw_bytes(options);
  if (!element) return std::nullopt;
  element->schema.optional = !inner.labels;

  const Schema schema = array_of(element->schema);
  Mapping mapping = make_mapping(
      schema,
      [schema, element = *element, delimiter = type.delimiter](Writer& out, std::string_view text) {
        write_array(out, text, schema, element, delimiter);
      },
      "{}");
  mapping.placeholder = array_placeholder(inner.standard_name, *element, schema, options);
  return mapping;
}

}  // namespace

Mapping make_mapping(Schema schema, const Mapping::Write& write, std::string zero_text) {
  return {std::move(schema), write,
          [write, text = std::move(zero_text)](Writer& out) { write(out, text); }};
}

Mapping map_raw_bytes(const Options& options) {
  const Binaries mode = options.binaries;
  Mapping mapping = make_mapping(
      plain(mode == Binaries::Bytes ? Kind::Bytes : Kind::String),
      [mode](Writer& out, std::string_view bytes) {
        if (mode == Binaries::Bytes) {
          out.bytes(bytes);
        } else if (mode == Binaries::Hex) {
          out.string(hex(bytes));
        } else {
          Buffer& digits = out.fresh_scratch();
          write_base64(digits, bytes);
          std::string text{digits.view()};
          if (mode == Binaries::Base64UrlSafe) {
            std::ranges::replace(text, '+', '-');
            std::ranges::replace(text, '/', '_');
          }
          out.string(text);
        }
      },
      "");
  if (mode == Binaries::Bytes) {
    mapping.placeholder = [text = options.placeholder](Writer& out) { out.bytes(text); };
  } else if (mode == Binaries::Hex) {
    mapping.placeholder = [text = options.placeholder](Writer& out) { out.string(text); };
  }
  return mapping;
}

std::optional<Mapping> map_column(const Column& column, const Options& options) {
  const Type& type = *column.type;
  const std::int32_t modifier = std::max(column.type_modifier, type.domain_modifier);
  std::optional<Mapping> mapping =
      type.source_name.empty() ? std::nullopt : map_mysql_type(column, options);
  if (!mapping)
    mapping =
        type.element ? map_array(type, modifier, options) : map_scalar(type, modifier, options);
  if (mapping) {
    mapping->schema.default_value = column_default(column, *mapping);
  } else if (options.unknown_types == UnknownTypes::Text) {
    mapping = map_text(plain(Kind::String), options);
  } else if (options.unknown_types == UnknownTypes::Bytes && !type.element) {
    mapping = map_raw_bytes(options);
  } else {
    return std::nullopt;
  }
  mapping->schema.optional = mapping->schema.optional || column.nullable;
  return mapping;
}

Mapping map_column_or_text(const Column& column, const Options& options) {
  if (auto mapping = map_column(column, options)) return std::move(*mapping);
  Mapping text = map_text(plain(Kind::String), options);
  text.schema.optional = column.nullable;
  return text;
}

RowRefused CannotConvert::in(const Event& event, const Column& column) const {
  return {fmt::format("column {} of {} is {}, which this format cannot hold",
                      display_identifier(column.name), describe_row(event), cause()),
          fix()};
}

}  // namespace tidemark::debezium
