#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/expression.h"
#include "core/names.h"
#include "core/selector.h"

namespace tidemark {

struct Mask {
  // Blank and Replace leave a null as it is, and keep the column's type.
  enum class Kind : std::uint8_t { Null, Constant, Hash, Blank, Replace };

  Kind kind = Kind::Null;
  // The constant or the replacement, or the hash's secret key.
  std::string text;
};

// Hides the values at one path inside a JSON column.
struct JsonHiding {
  // The names of members, of which a missing one stands for any. Arrays are looked through.
  std::vector<std::optional<std::string>> path;
  // Without a mask, the member is removed.
  std::optional<Mask> mask;
  // The column and the path as the config has them. Empty if no user wrote them.
  std::string text;
  // The user vouches for the spelling, though no row may have such a member.
  bool is_rare = false;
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
  // Empty means all of the sink's tables.
  std::vector<TablePattern> tables;
  std::vector<NamePattern> include;
  std::vector<NamePattern> exclude;
  bool exclude_keeps_key = false;
  std::map<std::string, std::string> rename;
  std::vector<std::pair<NamePattern, Mask>> masks;
  std::vector<std::pair<NamePattern, JsonHiding>> json_hidings;
  std::vector<NamePattern> key;
  std::vector<NamePattern> changed;
  // The row filter. Null if the rule has none.
  std::shared_ptr<const Expression> where;
  std::vector<ComputedColumn> computed;
  OpSet operations = OpSet::all();
  // Taken from another sink, for `tail`. It yields to no other rule, and may hide the key.
  bool is_borrowed = false;
  // By name, the number of a column that may take that name from one that still exists.
  std::map<std::string, int> rebind;
  // The sink's names for the columns in its topic and headers. No user writes such a rule.
  std::vector<std::string> routed;

  [[nodiscard]] bool hides_columns() const {
    return !include.empty() || !exclude.empty() || !masks.empty() || !json_hidings.empty();
  }
  // The patterns by which it says what is hidden.
  [[nodiscard]] std::vector<NamePattern> hiding_patterns() const {
    std::vector<NamePattern> patterns = exclude;
    patterns.insert(patterns.end(), include.begin(), include.end());
    for (const auto& [pattern, mask] : masks) patterns.push_back(pattern);
    for (const auto& [pattern, hiding] : json_hidings) patterns.push_back(pattern);
    return patterns;
  }
  [[nodiscard]] bool reads_values() const { return where || !changed.empty() || !computed.empty(); }
  // Whether the source must keep the former names of its tables and their columns.
  [[nodiscard]] bool follows_renames() const {
    return hides_columns() || reads_values() || !key.empty() || !rebind.empty() || !routed.empty();
  }
  [[nodiscard]] bool picks_changes() const {
    return !changed.empty() || (where && where->reads_change);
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

// Whether each change to a row that the sink gets is sent.
inline bool sends_every_operation(const std::vector<ShapeRule>& rules, const Table& table) {
  return operations_of(rules, table)
             .has_all({Op::Read, Op::Insert, Op::Update, Op::Delete, Op::Truncate}) &&
         std::ranges::none_of(rules, [&](const ShapeRule& rule) {
           return rule.picks_changes() && rule.applies_to(table);
         });
}

inline bool filters_rows(const std::vector<ShapeRule>& rules, const Table& table) {
  return std::ranges::any_of(
      rules, [&](const ShapeRule& rule) { return rule.where && rule.applies_to(table); });
}

}  // namespace tidemark
