#pragma once

#include <limits>
#include <set>
#include <string>
#include <vector>

#include "config/shape_plan.h"
#include "core/arena.h"
#include "core/event.h"

namespace tidemark {

// What is left of one of the source's values once it is masked, in whole or by paths.
Value shown_value(Value value, const ShapePlan::Origin& origin, const Type& type, Arena& arena);

// How many of a table's first rows are read to try its paths.
inline constexpr std::size_t kRowsSampledForPaths = 1000;

// The furthest that one path has led in some values.
struct PathReach {
  std::size_t steps_left = std::numeric_limits<std::size_t>::max();
  // A few members, at the step where it ended, whose names are a slip away from that step's.
  std::set<std::string> near_names;

  [[nodiscard]] bool is_whole() const { return steps_left == 0; }
};

// Follows each of the origin's paths as shown_value() would. `reaches` stays empty until a value is
// JSON, and then has one entry for each path.
void try_paths(Value value, const ShapePlan::Origin& origin, const Type& type,
               std::vector<PathReach>& reaches);

}  // namespace tidemark
