#include "sinks/keyed/collection_row.h"

#include <algorithm>

#include "format/json_members.h"
#include "format/json_text.h"
#include "format/json_values.h"
#include "format/malformed_value.h"

namespace tidemark {
namespace {

void start_member(Buffer& object) { object.append(object.size() == 0 ? '{' : ','); }

void write_column(const Table& table, const Column& column, Value value, Buffer& object) try {
  start_member(object);
  write_json_string(object, column.name);
  object.append(':');
  if (value.has_text()) {
    json_value_writer(column.type->kind)(object, value.text(), *column.type);
  } else {
    object.append("null");
  }
} catch (const MalformedValue& expected) {
  throw expected.in(table, column);
}

}  // namespace

bool is_document_or_its_id(const Table& table, const Column& column) {
  return table.dialect == Dialect::MongoDb &&
         (column.name == "_id" || column.type->source_name == kBson);
}

std::string_view document_in(const Table& table, Row row) {
  const auto column = table.bson_column();
  return column && row[*column].has_text() ? row[*column].text() : "{}";
}

std::string with_columns(std::string_view document, const Table& table, Row row) {
  const auto is_added = [&](const Column& column) {
    return !column.key_only && !is_document_or_its_id(table, column);
  };
  if (std::ranges::none_of(table.columns, is_added)) return std::string{document};
  Buffer object;
  const std::vector<std::string_view> parts = split_json(document);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    const auto namesake = table.find(unquoted_json(parts[i]));
    if (namesake && is_added(table.columns[*namesake])) continue;
    start_member(object);
    object.append(parts[i]);
    object.append(':');
    object.append(parts[i + 1]);
  }
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (is_added(table.columns[i])) write_column(table, table.columns[i], row[i], object);
  }
  object.append('}');
  return std::string{object.view()};
}

}  // namespace tidemark
