// The rules that bear on one table, its own and those that it inherits, and what they say of each
// column.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/shape_rule.h"

namespace tidemark {

struct ColumnFate {
  std::string name;
  bool excluded = false;
  bool may_stay_in_key = true;
  std::optional<Mask> mask;
  std::vector<JsonHiding> json_hidings;

  [[nodiscard]] bool is_hidden() const { return excluded || mask || !json_hidings.empty(); }
  [[nodiscard]] bool can_be_key() const {
    return (!excluded || may_stay_in_key) && (!mask || mask->kind == Mask::Kind::Hash) &&
           json_hidings.empty();
  }
  // A hash still tells which values are equal, so it gives way to any other mask.
  void tighten(const Mask& other) {
    if (!mask || (mask->kind == Mask::Kind::Hash && other.kind != Mask::Kind::Hash)) mask = other;
  }
};

class TableRules {
 public:
  // The table must outlive this.
  TableRules(const std::vector<ShapeRule>& rules, const Table& table);

  [[nodiscard]] const std::vector<ShapeRule>& all() const { return rules_; }
  [[nodiscard]] ColumnFate fate_of(const Column& column) const;
  // Whether the column is hidden although its present name would show it.
  [[nodiscard]] bool hides_for_other_names(const Column& column) const;
  // For a column that cannot be in a key: whether the table's own rules would let it.
  [[nodiscard]] bool is_unfit_for_key_by_inheritance(const Column& column) const;
  // See hiding_of_id_member().
  [[nodiscard]] std::optional<JsonHiding> id_member_hiding() const;

 private:
  [[nodiscard]] bool includes(const ShapeRule& rule, const Column& column,
                              const std::vector<std::string>& names) const;
  [[nodiscard]] std::optional<Mask> mask_for(const std::string& name) const;
  void fit_to_type(const Type& type, ColumnFate& fate) const;

  const Table& table_;
  std::vector<ShapeRule> rules_;
  // For a table that inherits, those of `rules_` that are not inherited.
  std::vector<ShapeRule> own_rules_;
  // The names of the columns that are hidden because of the table's originals.
  std::set<std::string> inherited_;
};

}  // namespace tidemark
