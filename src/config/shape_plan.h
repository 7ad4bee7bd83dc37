#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "config/shape_rule.h"

namespace tidemark {

// What the rules make of one shape of one table.
struct ShapePlan {
  struct Origin {
    std::size_t column = 0;
    std::optional<Mask> mask;
  };

  std::shared_ptr<const Table> source;
  // The source itself, if no rule touches its columns.
  std::shared_ptr<const Table> shaped;
  // By column of the shaped table.
  std::vector<Origin> origins;
  bool has_chosen_key = false;
  // For each column that is hidden although its present name would show it, why.
  std::vector<std::string> notices;
};

// `at_start` is the same table's shape at start-up. Throws StopError.
ShapePlan plan_shape(const std::vector<ShapeRule>& rules, const Table& table,
                     const Table& at_start);

// Whether a rule that applies to the table lists one of its columns as included, excluded or
// masked.
bool names_a_column(const std::vector<ShapeRule>& rules, const Table& table);
// Whether a column that its name would show is hidden because it may be another.
bool withholds_a_column(const std::vector<ShapeRule>& rules, const Table& table);
// Of what the rules say of that table's columns. Empty if they say nothing.
std::string digest_of_rules(const std::vector<ShapeRule>& rules, const Table& table);

// A misspelt name would let a secret through, so each must name something: in `tables`, or if it
// hides, in the `past` of tables that were renamed, altered or dropped. Throws UsageError.
void require_rules_to_match(const std::vector<ShapeRule>& rules,
                            const std::vector<std::shared_ptr<const Table>>& tables,
                            const std::vector<std::shared_ptr<const Table>>& past);

}  // namespace tidemark
