#include "config/table_rules.h"

#include <algorithm>
#include <functional>

#include "config/collection_id.h"
#include "config/column_mask.h"
#include "config/column_naming.h"
#include "config/inherited_rules.h"

namespace tidemark {

TableRules::TableRules(const std::vector<ShapeRule>& rules, const Table& table) : table_{table} {
  const bool inherits = !table.originals.empty() && !is_declared_original(rules, table);
  for (const ShapeRule& rule : rules) {
    if (auto inherited = inherits ? inherited_rule(rule, table) : std::nullopt) {
      for (const NamePattern& pattern : inherited->hiding_patterns())
        inherited_.insert(pattern.name);
      rules_.push_back(std::move(*inherited));
    }
    if (!rule.applies_to(table)) continue;
    rules_.push_back(rule);
    if (inherits) own_rules_.push_back(rule);
  }
}

bool TableRules::hides_for_other_names(const Column& column) const {
  return !column.identity.other_names.empty() && fate_of(column).is_hidden() &&
         !fate_of({column.name}).is_hidden();
}

// A column must not come into the list by a rename, so all its names must be in it. But a name
// that no other column ever had can have been listed only for this one.
bool TableRules::includes(const ShapeRule& rule, const Column& column,
                          const std::vector<std::string>& names) const {
  const auto is_listed_for_it = [&](const NamePattern& pattern) {
    return !pattern.regex && !column.identity.is_uncertain &&
           std::ranges::count(names, pattern.name) > 0 &&
           !column.identity.shared_names.contains(pattern.name);
  };
  return rule.include.empty() || std::ranges::any_of(rule.include, is_listed_for_it) ||
         std::ranges::all_of(
             names, [&](const auto& name) { return lists_column(rule.include, table_, name); });
}

// Of the masks for one name, the last counts.
std::optional<Mask> TableRules::mask_for(const std::string& name) const {
  ColumnFate fate;
  for (const ShapeRule& rule : rules_) {
    for (const auto& [pattern, mask] : rule.masks) {
      if (!names_column(pattern, table_, name)) continue;
      if (!rule.is_borrowed) fate.mask.reset();
      fate.tighten(mask);
    }
  }
  return fate.mask;
}

ColumnFate TableRules::fate_of(const Column& column) const {
  std::vector<std::string> names{column.name};
  std::ranges::copy(column.identity.other_names, std::back_inserter(names));
  ColumnFate fate{column.name};
  for (const ShapeRule& rule : rules_) {
    if (std::ranges::any_of(
            names, [&](const auto& name) { return lists_column(rule.exclude, table_, name); }) ||
        !includes(rule, column, names)) {
      fate.excluded = true;
      fate.may_stay_in_key = fate.may_stay_in_key && rule.exclude_keeps_key;
    }
    for (const auto& [from, to] : rule.rename) {
      if (names_column({from}, table_, column.name)) fate.name = to;
    }
    for (const auto& [pattern, hiding] : rule.json_hidings) {
      if (std::ranges::any_of(names,
                              std::bind_front(names_column, std::cref(pattern), std::cref(table_))))
        fate.json_hidings.push_back(hiding);
    }
  }
  for (const std::string& name : names) {
    if (const auto mask = mask_for(name)) fate.tighten(*mask);
  }
  // To mask what may be a plain column would invent its value.
  if (column.identity.is_uncertain && fate.mask && !mask_for(column.name)) {
    fate.excluded = true;
    fate.may_stay_in_key = false;
  }
  if (column.type) fit_to_type(*column.type, fate);
  return fate;
}

void TableRules::fit_to_type(const Type& type, ColumnFate& fate) const {
  if (type.source_name == kBson) {
    if (const auto hiding = id_member_hiding()) fate.json_hidings.push_back(*hiding);
  }
  // What a path meant cannot be told in a column that has been given another type.
  if (!fate.json_hidings.empty() && !may_hold_json(type)) fate.tighten({});
  if (fate.mask) fate.mask = fitted_mask(*fate.mask, type);
}

std::optional<JsonHiding> TableRules::id_member_hiding() const {
  const ColumnFate id = fate_of({"_id"});
  return hiding_of_id_member(id.excluded, id.mask);
}

bool TableRules::is_unfit_for_key_by_inheritance(const Column& column) const {
  if (!inherited_.contains(column.name)) return false;
  Table alone = table_;
  alone.originals.clear();
  return TableRules{own_rules_, alone}.fate_of(column).can_be_key();
}

}  // namespace tidemark
