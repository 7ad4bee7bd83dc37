#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/regex.h"
#include "core/schema.h"
#include "core/text.h"

namespace tidemark {

// Whether a rule's pattern means a column of that name, under any name of its table.
inline bool names_column(const NamePattern& pattern, const Table& table,
                         const std::string& column) {
  // MySQL does not tell columns by their case.
  if (!pattern.regex)
    return has_binlog(table.dialect) ? ascii_lower(pattern.name) == ascii_lower(column)
                                     : pattern.matches(column);
  const auto matches_in = [&](const TableName& name) {
    return pattern.matches(fmt::format("{}.{}.{}", name.schema, name.table, column));
  };
  return matches_in(table.name) || std::ranges::any_of(table.ancestors, matches_in) ||
         std::ranges::any_of(table.other_names, matches_in);
}

inline bool lists_column(const std::vector<NamePattern>& patterns, const Table& table,
                         const std::string& column) {
  return std::ranges::any_of(patterns,
                             [&](const NamePattern& p) { return names_column(p, table, column); });
}

}  // namespace tidemark
