// What a sink hides in a table's originals, it hides in the table too: see sources/lookalikes.
//
// Only hiding is inherited. A table is taken for a copy on a guess, and a filter or a key that it
// was never meant to have would deny a log its changes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/shape_rule.h"

namespace tidemark {

// Whether a rule with nothing but `tables` lists the table, which is how users say that it is no
// copy.
bool is_declared_original(const std::vector<ShapeRule>& rules, const Table& table);

bool applies_to_an_original(const ShapeRule& rule, const Table& table);

// A rule that hides what `rule` hides in the originals and does not already hide in the table,
// under the table's own column names. Nothing if that leaves no column to hide.
std::optional<ShapeRule> inherited_rule(const ShapeRule& rule, const Table& table);

// Says which of the table's columns the rules hide by inheritance. Nothing if they hide none so.
std::optional<std::string> inheritance_notice(const std::vector<ShapeRule>& rules,
                                              const Table& table);
// Says which tables this one may be a copy of.
std::string suspicion_of(const Table& table);
// How to have the table's columns sent after all.
std::string inheritance_fix(const TableName& table);

}  // namespace tidemark
