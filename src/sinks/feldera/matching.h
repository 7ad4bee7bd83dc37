#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/feldera/program.h"
#include "sinks/sink.h"

namespace tidemark::feldera {

// Feldera's rule is that a quoted name matches exactly, and an unquoted one in any case.

// Equal for names that differ only in case, in any alphabet.
std::u16string fold_case(std::string_view name);

// The names that a program should use. Feldera refuses a table that is named like a function, and
// takes no row for columns that differ only in case. Those get underscores appended.
std::string proposed_table_name(const SinkTable& table);
std::vector<std::string> proposed_column_names(const Table& shape);

// The column that feeds the field, if any. Refuses two.
std::optional<std::size_t> match_column(const Table& shape, const InputTable& target,
                                        const Field& field);
// "Feldera column t.v".
std::string describe_field(const InputTable& table, const Field& field);

// The table's index in `inputs`. Refuses a table that has none, or whose index is among the
// `taken`.
std::size_t match_table(const SinkTable& table, const std::vector<InputTable>& inputs,
                        const std::map<std::size_t, TableName>& taken);
// match_table() for each of the tables.
std::vector<std::size_t> match_tables(const std::vector<SinkTable>& tables,
                                      const std::vector<InputTable>& inputs);

}  // namespace tidemark::feldera
