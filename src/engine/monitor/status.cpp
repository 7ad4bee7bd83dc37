#include "engine/monitor/status.h"

#include <fmt/core.h>

namespace tidemark {
namespace {

CopyFigures::Work work_on(const CopyRecord& record) {
  using Work = CopyFigures::Work;
  const CopyJob* const job = record.job();
  if (job == nullptr) return Work::None;
  if (job->is_load()) return Work::Load;
  return job->must_finish() ? Work::RequiredBackfill : Work::Refresh;
}

CopyFigures figures_of_copy(const CopyName& name, const CopyRecord& copy, const LaneRecord& lane,
                            const Epoch& epoch) {
  // Its lane has yet to look at the drift.
  const bool has_drifted = copy.new_drift && !copy.new_drift->uncertain && lane.can_be_rebuilt;
  CopyFigures figures{work_on(copy), has_drifted ? copy.new_drift->reason : copy.drift,
                      copy.version(epoch)};
  if (const CopyJob* const job = copy.job()) figures.job = report_on(name, *job, JobState::Waiting);
  return figures;
}

}  // namespace

std::string offer_to_skip(const std::string& sink, const LaneTrouble& trouble) {
  return trouble.row_id.empty()
             ? ""
             : fmt::format(". To set this one row aside: `tidemark skip --sink {}`", sink);
}

std::string fix_for_parked_lane(const std::string& sink, const LaneTrouble& trouble) {
  return fmt::format(
      "{} (then `tidemark resume --sink {}`, or `tidemark reload` after a change to the config){}",
      trouble.fix, sink, offer_to_skip(sink, trouble));
}

LagMark lag_at_rest(const std::string& sink, Lsn cursor, Timestamp saved,
                    const std::map<std::string, LagMark>& marks) {
  const auto mark = marks.find(sink);
  const bool knows_better = mark != marks.end() && cursor <= mark->second.cursor;
  return {cursor, knows_better ? mark->second.since : saved};
}

std::optional<JobFigures> Status::foremost_job() const {
  std::optional<JobFigures> foremost;
  for (const SinkFigures& sink : sinks) {
    if (sink.job && (!foremost || (foremost->table && !sink.job->table))) foremost = sink.job;
  }
  return foremost;
}

void Status::add_state(const State& state) {
  table_problems = state.table_problems;
  for (const auto& [name, record] : state.sinks) {
    const SinkConfig* const sink = config->find_sink(name);
    const LaneRecord& lane = record.lane;
    if (sink == nullptr && !lane.removed_at) continue;
    if (sink == nullptr && !lane.cursor) continue;
    table_problems.insert(table_problems.end(), record.unheld.begin(), record.unheld.end());
    SinkFigures& figures = sink == nullptr
                               ? other_lanes[name]
                               : sinks[static_cast<std::size_t>(sink - config->sinks.data())];
    figures.accepted = figures.durable = lane.cursor.value_or(Lsn{});
    figures.is_let_go = !lane.cursor && state.released;
    figures.missed_events = lane.missed_events;
    figures.can_be_rebuilt = lane.can_be_rebuilt;
    if (lane.is_paused && figures.state == LaneState::Closed) figures.state = LaneState::Paused;
    if (figures.state == LaneState::Closed) figures.failure = lane.trouble;
    if (lane.trouble) figures.refused_row = lane.trouble->row_id;
    for (const auto& [table, copy] : record.tables) {
      if (sink == nullptr || copy.is_left_out()) continue;
      copies[{name, table}] = figures_of_copy({name, table}, copy, lane, state.epoch);
      tables[table];
    }
  }
}

}  // namespace tidemark
