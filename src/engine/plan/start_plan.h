// What a survey of the source means for the state. No I/O, and no sink is asked: what depends on a
// sink is left in its record, for its lane to act on whenever it opens. See lane_plan.h.
//
// Capture goes in this order, which makes a crash between any two steps harmless:
//
//   1. After a gap, end the old stream. Until step 3, the old state still shows a gap.
//   2. Publish the tables. The publication must be older than the stream.
//   3. Save the state after plan_start(). If a stream is to begin, it says so, and one that is
//      found later is ours.
//   4. Begin the stream, and save the state after enter_stream().
#pragma once

#include "config/config.h"
#include "sources/source.h"
#include "state/state.h"

namespace tidemark {

struct StartFacts {
  const Config& config;
  // The config's sinks, and any lane of the engine's own.
  const std::vector<SinkConfig>& lanes;
  const Survey& survey;
  // Why the stream has a gap, whether the survey found it or it was met while streaming.
  std::optional<std::string> gap;
  // No lane has been open under this lease.
  bool is_first = false;
  Timestamp now;
  // A random id for any epoch that the plan begins.
  std::string fresh_id;
};

struct PlanNews {
  std::vector<std::string> warnings;
  std::set<TableName> drifted;
  // The former name of each renamed sink, by its new name.
  std::map<std::string, std::string> former_names;
  // Why each job that a person asked for has failed, by job id.
  std::map<std::string, std::string> failed_jobs;
};

// Updates the state for a new survey. Includes plan_lanes(). Throws StopError.
PlanNews plan_start(const StartFacts& facts, State& state);
// Updates the state for a new config under the same survey.
PlanNews plan_lanes(const StartFacts& facts, State& state);
void enter_stream(const Checkpoint& start, State& state);

// Whatever the stream does not bring to a sink goes stale there, and is read again if it comes
// back.
void leave_out_others(const std::set<TableName>& followed, SinkRecord& sink);

}  // namespace tidemark
