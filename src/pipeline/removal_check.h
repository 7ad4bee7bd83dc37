#pragma once

#include "pipeline/config.h"
#include "pipeline/plan.h"
#include "pipeline/source.h"

namespace tidemark {

// Throws what one sink would as the plan starts: when a load empties a table there, or a required
// backfill sweeps one. Changes nothing.
void check_removals(const Config& config, const SourceSchema& schema, const StartPlan& plan,
                    std::size_t sink, const SinkContext& context);

}  // namespace tidemark
