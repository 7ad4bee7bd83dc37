// Whether the names in a sink's rules name anything in the source.
#include <fmt/core.h>

#include <algorithm>

#include "config/collection_id.h"
#include "config/column_naming.h"
#include "config/shape_plan.h"
#include "core/error.h"
#include "os/log.h"

namespace tidemark {
namespace {

bool names_any_column(const NamePattern& pattern, const Table& table) {
  return std::ranges::any_of(table.columns,
                             [&](const Column& c) { return names_column(pattern, table, c.name); });
}

}  // namespace

bool names_a_column(const std::vector<ShapeRule>& rules, const Table& table) {
  return std::ranges::any_of(rules, [&](const ShapeRule& rule) {
    return rule.applies_to(table) &&
           std::ranges::any_of(rule.hiding_patterns(), [&](const NamePattern& pattern) {
             return names_any_column(pattern, table);
           });
  });
}

void require_rules_to_match(const std::vector<ShapeRule>& rules,
                            const std::vector<std::shared_ptr<const Table>>& tables,
                            const std::vector<std::shared_ptr<const Table>>& past) {
  const auto complain = [](bool is_regex, const std::string& problem) {
    if (!is_regex) throw UsageError{problem, "correct the name, or remove it"};
    log::warn_once(problem);
  };
  std::vector<std::shared_ptr<const Table>> ever = tables;
  ever.insert(ever.end(), past.begin(), past.end());
  for (const ShapeRule& rule : rules) {
    for (const TablePattern& pattern : rule.tables) {
      if (std::ranges::any_of(ever, [&](const auto& t) { return is_or_was_among(*t, {pattern}); }))
        continue;
      complain(pattern.is_regex(),
               fmt::format("shape lists {}, which this sink does not get", pattern.text()));
    }
    const auto require_among = [&](const NamePattern& column, const auto& shapes) {
      if (std::ranges::any_of(shapes, [&](const auto& table) {
            return rule.applies_to(*table) && names_any_column(column, *table);
          })) {
        return;
      }
      if (!column.regex && !shapes.empty() && shapes.front()->bson_column())
        refuse_bare_field(column.name);
      complain(column.regex.has_value(),
               fmt::format("shape names column {}, which none of its tables has", column.name));
    };
    for (const NamePattern& column : rule.hiding_patterns()) require_among(column, ever);
    for (const NamePattern& column : rule.key) require_among(column, tables);
    for (const auto& [from, to] : rule.rename) require_among({from}, tables);
  }
}

}  // namespace tidemark
