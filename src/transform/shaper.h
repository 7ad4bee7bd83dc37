#pragma once

#include <map>
#include <memory>
#include <vector>

#include "config/shape_plan.h"
#include "core/arena.h"
#include "core/error.h"
#include "core/event.h"

namespace tidemark {

// Applies one sink's rules to events, before the sink sees them. So what a rule hides can reach
// neither the sink's writes nor its errors.
class Shaper {
 public:
  Shaper() = default;
  // `tables` are the sink's, as they are at start-up.
  Shaper(std::vector<ShapeRule> rules, const std::vector<std::shared_ptr<const Table>>& tables);

  // Call before the table's first plan. See NameBinding.
  void note_handed_over(TableId table, const std::string& name) {
    handed_over_[table].insert(name);
  }

  [[nodiscard]] const std::vector<ShapeRule>& rules() const { return rules_; }
  [[nodiscard]] bool has_rules() const { return !rules_.empty(); }
  std::shared_ptr<const Table> shape_of(const Table& table) { return plan_for(table).shaped; }
  [[nodiscard]] std::vector<std::shared_ptr<const Table>> shapes_at_start();

  [[nodiscard]] const Table& at_start(TableId table) const { return *at_start_.at(table); }
  // Valid until the next call for the same table. Throws StopError.
  const ShapePlan& plan_for(const Table& table);

  // Old WAL may be from before the replica identity held the key that the sink has chosen.
  static std::optional<UnusableChange> missing_key(const Event& event, const ShapePlan& plan);
  // The rows point into the event's own and into `arena`, and the table into the plan. Computed
  // columns are absent: see RowLogic.
  static Event shape(const Event& event, const ShapePlan& plan, Arena& arena);
  // The event with the shaped table and no rows, for a plan that changes or filters rows.
  static Event without_rows(Event event, const ShapePlan& plan);
  static Row shape(Row row, const ShapePlan& plan, Arena& arena);
  // Sets all but the computed values.
  static void fill_in(std::span<Value> shaped, Row row, const ShapePlan& plan, Arena& arena);

 private:
  std::vector<ShapeRule> rules_;
  std::map<TableId, std::shared_ptr<const Table>> at_start_;
  std::map<TableId, std::set<std::string>> handed_over_;
  std::map<TableId, ShapePlan> plans_;
};

}  // namespace tidemark
