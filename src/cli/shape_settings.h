#pragma once

#include "config/shape_rule.h"
#include "core/settings.h"

namespace tidemark {

// One [[sinks.NAME.shape]]. Throws UsageError.
ShapeRule read_shape_rule(const Setting& section, bool is_for_mirror);

}  // namespace tidemark
