#pragma once

#include "engine/plan/start_plan.h"

namespace tidemark {

// The part of the plan that says what each sink must be sent: loads, resumed loads and backfills.
void plan_sinks(const StartFacts& facts, bool after_gap, StartPlan& plan);

std::optional<Position> held_position(const SinkFacts& sink, const Epoch& epoch);
// For a table of which the sink has nothing yet.
TableRecord new_record(const StartFacts& facts, std::size_t sink, TableId table);

}  // namespace tidemark
