#include "transform/excluded_columns.h"

#include <algorithm>
#include <memory>

#include "config/column_naming.h"
#include "config/shape_plan.h"
#include "config/table_rules.h"

namespace tidemark {

std::set<std::string> excluded_columns(const std::vector<ShapeRule>& rules, const Table& table) {
  const ShapePlan plan = plan_shape(rules, table, table);
  std::set<std::string> names;
  for (std::size_t i = 0; plan.shaped != plan.source && i < table.columns.size(); ++i) {
    const auto sends_it = [i](const ShapePlan::Origin& origin) {
      return !origin.computed && origin.column == i;
    };
    if (std::ranges::any_of(plan.origins, sends_it)) continue;
    const std::string& name = table.columns[i].name;
    names.insert(name);
    for (const ShapeRule& rule : rules) {
      for (const auto& [from, to] : rule.rename) {
        if (rule.applies_to(table) && names_column({from}, table, name)) names.insert(to);
      }
    }
  }
  return names;
}

Hidings hidings_of(const std::vector<ShapeRule>& rules, const Table& table) {
  const auto blank = std::make_shared<const Table>();
  const auto digest = [&](const ShapeRule& part) { return digest_of_rules({part}, *blank); };
  const TableRules applying{rules, table};
  Hidings all;
  std::size_t lists = 0;
  for (const ShapeRule& rule : applying.all()) {
    for (const auto& pattern : rule.exclude) all.hidden.insert(digest({.exclude = {pattern}}));
    for (const auto& mask : rule.masks) all.hidden.insert(digest({.masks = {mask}}));
    for (const auto& path : rule.json_hidings) all.hidden.insert(digest({.json_hidings = {path}}));
    if (rule.include.empty()) continue;
    // A column must be in every list, so each is told from the others.
    const std::string list = std::to_string(++lists) + ':';
    all.hidden.insert(list);
    for (const auto& pattern : rule.include)
      all.included.insert(list + digest({.include = {pattern}}));
  }
  return all;
}

}  // namespace tidemark
