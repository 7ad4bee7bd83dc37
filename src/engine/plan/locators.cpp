#include "engine/plan/locators.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/names.h"
#include "transform/expression_inputs.h"

namespace tidemark {
namespace {

// As indexes into the shaped table.
std::vector<std::size_t> locating_columns(const ShapePlan& plan, const LaneFacts& facts) {
  std::vector<std::size_t> columns = plan.shaped->key;
  for (const std::string& name : facts.capabilities.routing_columns) {
    if (const auto column = plan.shaped->find_routed(name)) columns.push_back(*column);
  }
  if (const auto there = facts.status.tables.find(plan.source->id);
      there != facts.status.tables.end())
    columns.insert(columns.end(), there->second.key.begin(), there->second.key.end());
  return columns;
}

}  // namespace

std::map<std::string, int> locators_of(const ShapePlan& plan, const LaneFacts& facts) {
  const Table& source = *plan.source;
  std::map<std::string, int> locators;
  for (const std::size_t shaped : locating_columns(plan, facts)) {
    const ShapePlan::Origin origin =
        plan.shaped == plan.source ? ShapePlan::Origin{shaped} : plan.origins[shaped];
    if (origin.computed) {
      const std::set<std::size_t> read = inputs_beyond_key(*origin.computed->value, plan);
      for (const auto& [name, input] : plan.inputs) {
        if (input.type && read.contains(input.origin.column))
          locators[name] = source.columns[input.origin.column].number;
      }
    } else if (std::ranges::count(source.key, origin.column) == 0) {
      locators[source.columns[origin.column].name] = source.columns[origin.column].number;
    }
  }
  return locators;
}

std::optional<Drift> drift_with_locators(const CopyRecord& before, const CopyIdentity& now) {
  std::optional<Drift> drift = before.new_drift;
  for (const auto& [name, number] : now.locators) {
    if (drift && drift->rewritten.contains(number))
      drift->removal = std::max(drift->removal, Removal::Everywhere);
    const auto then = before.identity.locators.find(name);
    if (then == before.identity.locators.end() || then->second == number) continue;
    drift = worse(Drift{fmt::format("has another column named {}, by which the sink places rows",
                                    display_identifier(name)),
                        Removal::Everywhere},
                  drift);
  }
  return drift;
}

}  // namespace tidemark
