// A sink can put a row under other columns than the source's key: a key of its own, or a route.
// When DDL gives such a locator new values, upserts alone would leave each row in its old place
// too. The source cannot know that, so it is added to the source's drift for each sink.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "config/shape_plan.h"
#include "engine/plan/lane_plan.h"

namespace tidemark {

// See CopyIdentity::locators.
std::map<std::string, int> locators_of(const ShapePlan& plan, const LaneFacts& facts);

// The copy's new drift, which also removes rows if a locator has new values or is another column.
std::optional<Drift> drift_with_locators(const CopyRecord& before, const CopyIdentity& now);

}  // namespace tidemark
