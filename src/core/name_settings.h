#pragma once

#include <map>
#include <vector>

#include "core/names.h"
#include "core/regex.h"
#include "core/settings.h"

namespace tidemark {

// The config's ways of naming tables and columns. All throw UsageError.

Regex read_regex(std::string_view text, const Setting& blame);
std::vector<TablePattern> read_patterns(const Setting& list);
TableName read_table_name(std::string_view text, const Setting& blame);
// Reads a name by PostgreSQL's rules, whatever the source is.
TableName read_postgres_table_name(Setting name);
// The values of a section whose keys are table names. `section` may be null.
std::map<TableName, const Setting*> read_by_table(const Setting* section);

std::string read_column_name(std::string_view text, const Setting& blame);
NamePattern read_column_pattern(std::string_view text, const Setting& blame);
std::vector<NamePattern> read_column_patterns(const Setting& list);
// Each item is matched literally, unless it is a regular expression.
std::vector<NamePattern> read_text_patterns(const Setting& list);

}  // namespace tidemark
