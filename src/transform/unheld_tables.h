// The tables that a mirror goes without because it cannot hold them: see sinks/admission.h. Only
// the sink can tell which they are, so its lane learns of them when it opens the sink, and records
// them in the state for everything else.
#pragma once

#include <set>
#include <vector>

#include "config/config.h"
#include "sinks/sink_status.h"
#include "sources/source.h"
#include "state/state.h"

namespace tidemark {

// The tables that neither the source's list nor the sink's names exactly.
std::set<TableId> optional_tables(const Config& config, const SinkConfig& sink,
                                  const Survey& survey);

// One for each table in SinkStatus::unheld.
std::vector<TableProblem> unheld_problems(const SinkConfig& sink, const Survey& survey,
                                          const SinkStatus& status);
// What the sink's lane last recorded.
std::vector<TableProblem> unheld_problems(const SinkConfig& sink, const State& state);

// The sink's settings, with those tables left out.
SinkConfig without_tables(SinkConfig sink, const std::vector<TableProblem>& unheld);

// Call after the lane's plan, which has left those tables out. Returns the problems that are new.
std::vector<TableProblem> record_unheld(const std::vector<TableProblem>& unheld,
                                        SinkRecord& record);

}  // namespace tidemark
