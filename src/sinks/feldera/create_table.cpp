#include "sinks/feldera/create_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "sinks/feldera/matching.h"
#include "sinks/feldera/type_fit.h"

namespace tidemark::feldera {
namespace {

// Only the key is NOT NULL, so that relaxing a constraint at the source stops nothing. Names are
// always quoted, since Feldera reserves many words; quoted lower case is the same as unquoted.
std::string create_table(const SinkTable& table) {
  const Table& shape = *table.shape;
  std::vector<std::string> lines;
  std::vector<std::string> key;
  const std::vector<std::string> names = proposed_column_names(shape);
  std::string notes;
  bool has_wide_numeric = false;
  for (std::size_t i = 0; i < shape.columns.size(); ++i) {
    const Column& column = shape.columns[i];
    const bool in_key = std::ranges::count(shape.key, i) > 0;
    const SqlType type = natural_type(column, in_key);
    if (names[i] != column.name) {
      notes += fmt::format("-- {} is fed by a column that differs from another only in case.\n",
                           one_line(quote_identifier(names[i])));
    }
    if (in_key) key.push_back(quote_identifier(names[i]));
    lines.push_back(fmt::format("    {} {}{}", quote_identifier(names[i]), type.text(),
                                in_key ? " NOT NULL" : ""));
    has_wide_numeric |= column.type->kind == TypeKind::Numeric && type.is_string();
  }
  if (has_wide_numeric) {
    notes +=
        "-- A numeric with no precision, or one above 38, is VARCHAR here. If it has none, any\n"
        "-- DECIMAL(p, s) will do, and a value that does not fit stops the pipeline.\n";
  }
  if (key.empty()) {
    notes += "-- The source table has no key. Declare a PRIMARY KEY on columns that are unique.\n";
  } else {
    lines.push_back(fmt::format("    PRIMARY KEY ({})", join(key)));
  }
  return fmt::format("{}CREATE TABLE {} (\n{}\n);\n", notes,
                     quote_identifier(proposed_table_name(table)), join(lines, ",\n"));
}

}  // namespace

std::string create_table_statements(const std::vector<SinkTable>& tables) {
  std::vector<InputTable> planned;
  std::vector<std::string> statements;
  for (const SinkTable& table : tables) {
    planned.push_back({{proposed_table_name(table), true}});
    statements.push_back(create_table(table));
  }
  match_tables(tables, planned);
  return join(statements, "\n");
}

}  // namespace tidemark::feldera
