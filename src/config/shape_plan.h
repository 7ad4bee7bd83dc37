#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "config/name_binding.h"
#include "config/shape_rule.h"

namespace tidemark {

// What the rules make of one shape of one table.
struct ShapePlan {
  struct Origin {
    // The column's index in the source table. Meaningless if the value is computed.
    std::size_t column = 0;
    std::optional<Mask> mask;
    std::vector<JsonHiding> json_hidings;
    std::optional<ComputedColumn> computed;
  };

  // A column as expressions see it.
  struct Input {
    Origin origin;
    // The type after any mask. Null for a column that is newer than this shape, and so reads as
    // null.
    std::shared_ptr<const Type> type;
  };

  std::shared_ptr<const Table> source;
  // The source itself, if no rule touches its columns.
  std::shared_ptr<const Table> shaped;
  // By column of the shaped table.
  std::vector<Origin> origins;
  bool has_chosen_key = false;
  // For each column that is hidden although its present name would show it, why.
  std::vector<std::string> notices;
  // For each of the source's names that an expression, the key or a route reads, the number of the
  // column that it means.
  std::map<std::string, int> numbers_read;
  // One such name whose column this shape lacks or does not tell. Its changes cannot be judged.
  std::optional<std::string> unbound_name;

  // Whether a rule has `where`, `compute` or `changed`. Otherwise the rest is empty.
  bool reads_values = false;
  bool computes = false;
  // What expressions can read, by the source's column names, former ones too. Excluded columns are
  // not among them.
  std::map<std::string, Input, std::less<>> inputs;
  std::vector<std::shared_ptr<const Expression>> filters;
  // For each `changed`, its columns in the source.
  std::vector<std::vector<std::size_t>> watched;
  OpSet operations = OpSet::all();
};

// `at_start` is the same table's shape at start-up. See NameBinding for `handed_over`. Throws
// StopError.
ShapePlan plan_shape(const std::vector<ShapeRule>& rules, const Table& table, const Table& at_start,
                     const std::set<std::string>& handed_over = {});

// Whether a rule that applies to the table lists one of its columns as included, excluded or
// masked.
bool names_a_column(const std::vector<ShapeRule>& rules, const Table& table);
// Whether a column that its name would show is hidden because it may be another.
bool withholds_a_column(const std::vector<ShapeRule>& rules, const Table& table);
// A hash of what the rules do to the table's rows and columns. Empty if they do nothing.
std::string digest_of_rules(const std::vector<ShapeRule>& rules, const Table& table);

// A misspelt name would let a secret through, so each must name something: in `tables`, or if it
// hides, in the `past` of tables that were renamed, altered or dropped. Throws UsageError.
void require_rules_to_match(const std::vector<ShapeRule>& rules,
                            const std::vector<std::shared_ptr<const Table>>& tables,
                            const std::vector<std::shared_ptr<const Table>>& past);

}  // namespace tidemark
