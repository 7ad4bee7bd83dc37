// The second half of plan_lane(): what each table's copy needs, once the sink as a whole is judged.
#pragma once

#include "engine/plan/lane_plan.h"

namespace tidemark {

// What holds for all of a lane's copies.
struct SinkVerdict {
  bool after_gap = false;
  bool has_new_stream = false;
  // The lane has lost its cursor, so the sink has missed changes.
  bool was_let_go = false;
  // The sink has the incarnation that is recorded.
  bool is_same_sink = false;
  // The sink still holds what it was sent, and the stream has had no gap.
  bool intact = false;
  bool holds_unrecorded_rows = false;
};

// Updates the record's tables, and adds to the news. Throws StopError.
void plan_copies(const LaneFacts& facts, const SinkVerdict& verdict, SinkRecord& record,
                 PlanNews& news);

// Adds whether what was lost is loaded again.
std::string warning_of_loss(const LaneFacts& facts, const std::string& loss, bool loads_anyway);

}  // namespace tidemark
