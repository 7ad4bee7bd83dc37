#include "transform/shaper.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "os/log.h"
#include "transform/hidden_values.h"

namespace tidemark {

Shaper::Shaper(std::vector<ShapeRule> rules,
               const std::vector<std::shared_ptr<const Table>>& tables)
    : rules_{std::move(rules)} {
  for (const auto& table : tables) at_start_[table->id] = table;
}

std::vector<std::shared_ptr<const Table>> Shaper::shapes_at_start() {
  std::vector<std::shared_ptr<const Table>> shapes;
  shapes.reserve(at_start_.size());
  for (const auto& [id, table] : at_start_) shapes.push_back(shape_of(*table));
  return shapes;
}

const ShapePlan& Shaper::plan_for(const Table& table) {
  ShapePlan& plan = plans_[table.id];
  if (plan.source.get() == &table) return plan;
  plan = plan_shape(rules_, table, *at_start_.at(table.id), handed_over_[table.id]);
  for (const std::string& notice : plan.notices) log::warn_once(notice);
  return plan;
}

std::optional<UnusableChange> Shaper::missing_key(const Event& event, const ShapePlan& plan) {
  if (!plan.has_chosen_key || (event.op != Op::Update && event.op != Op::Delete))
    return std::nullopt;
  for (const std::size_t shaped : plan.shaped->key) {
    const std::size_t column = plan.origins[shaped].column;
    // Without an old row, only the identity's own columns are known not to have changed.
    if (event.old_row.empty() ? std::ranges::count(event.table->key, column) > 0
                              : event.old_row[column].is_known()) {
      continue;
    }
    return UnusableChange{
        event.table->name,
        fmt::format(
            "a change to {} lacks {}, which is in the sink's key, because the replica identity did "
            "not hold it then",
            event.table->name.text(), display_identifier(event.table->columns[column].name))};
  }
  return std::nullopt;
}

Event Shaper::without_rows(Event event, const ShapePlan& plan) {
  event.table = plan.shaped.get();
  event.old_row = event.new_row = {};
  event.update_description = {};
  return event;
}

Event Shaper::shape(const Event& event, const ShapePlan& plan, Arena& arena) {
  if (plan.shaped == plan.source && plan.filters.empty()) return event;
  Event shaped = without_rows(event, plan);
  shaped.old_row = shape(event.old_row, plan, arena);
  shaped.new_row = shape(event.new_row, plan, arena);
  return shaped;
}

Row Shaper::shape(Row row, const ShapePlan& plan, Arena& arena) {
  if (row.empty() || plan.shaped == plan.source) return row;
  const std::span<Value> values = arena.make<Value>(plan.origins.size());
  if (plan.computes) std::ranges::fill(values, Value{Value::Kind::Absent});
  fill_in(values, row, plan, arena);
  return values;
}

void Shaper::fill_in(std::span<Value> shaped, Row row, const ShapePlan& plan, Arena& arena) {
  for (std::size_t i = 0; i < shaped.size(); ++i) {
    const ShapePlan::Origin& origin = plan.origins[i];
    if (origin.computed) continue;
    shaped[i] = row[origin.column];
    if (origin.mask || !origin.json_hidings.empty())
      shaped[i] = shown_value(shaped[i], origin, *plan.source->columns[origin.column].type, arena);
  }
}

}  // namespace tidemark
