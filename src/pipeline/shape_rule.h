#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/names.h"
#include "core/selector.h"

namespace tidemark {

inline constexpr std::string_view kRenamedSecretFix =
    "in the sink's shape, name both by a regular expression such as '/.*\\.(old_name|new_name)/'";

struct Mask {
  enum class Kind : std::uint8_t { Null, Constant, Hash };

  Kind kind = Kind::Null;
  // The constant, or the hash's secret key.
  std::string text;
};

// One [[sinks.NAME.shape]]. Columns go by their names in the source, and a regular expression is
// matched against `schema.table.column`.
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

  [[nodiscard]] bool applies_to(const Table& table) const {
    return tables.empty() || table.is_among(tables);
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
