#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/names.h"
#include "core/selector.h"

namespace tidemark {

struct Mask {
  enum class Kind : std::uint8_t { Null, Constant, Hash };

  Kind kind = Kind::Null;
  // The constant, or the hash's secret key.
  std::string text;
};

inline bool is_or_was_among(const Table& table, const std::vector<TablePattern>& patterns) {
  return table.is_among(patterns) ||
         std::ranges::any_of(table.other_names,
                             [&](const TableName& name) { return any_matches(patterns, name); });
}

// One [[sinks.NAME.shape]]. Columns go by their names in the source, and a regular expression is
// matched against `schema.table.column`. A rule applies to a table under every name that it has
// had, and what hides a column does so under every name that the column has had.
struct ShapeRule {
  // Empty means all of the sink's.
  std::vector<TablePattern> tables;
  std::vector<NamePattern> include;
  std::vector<NamePattern> exclude;
  bool exclude_keeps_key = false;
  std::map<std::string, std::string> rename;
  std::vector<std::pair<NamePattern, Mask>> masks;
  std::vector<NamePattern> key;
  OpSet operations = OpSet::all();
  // Taken from another sink, for `tail`. It yields to no other rule, and may hide the key.
  bool is_borrowed = false;

  [[nodiscard]] bool hides_columns() const {
    return !include.empty() || !exclude.empty() || !masks.empty();
  }
  [[nodiscard]] bool applies_to(const Table& table) const {
    return tables.empty() || is_or_was_among(table, tables);
  }
};

inline OpSet operations_of(const std::vector<ShapeRule>& rules, const Table& table) {
  OpSet operations = OpSet::all();
  for (const ShapeRule& rule : rules) {
    if (rule.applies_to(table)) operations.intersect(rule.operations);
  }
  return operations;
}

inline bool sends_every_operation(const std::vector<ShapeRule>& rules, const Table& table) {
  return operations_of(rules, table)
      .has_all({Op::Read, Op::Insert, Op::Update, Op::Delete, Op::Truncate});
}

}  // namespace tidemark
