#pragma once

#include "config/shape_plan.h"
#include "core/arena.h"
#include "core/event.h"

namespace tidemark {

// What is left of one of the source's values once it is masked, in whole or by paths.
Value shown_value(Value value, const ShapePlan::Origin& origin, const Type& type, Arena& arena);

}  // namespace tidemark
