#include "transform/excluded_columns.h"

#include <algorithm>

#include "config/column_naming.h"
#include "config/shape_plan.h"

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

}  // namespace tidemark
