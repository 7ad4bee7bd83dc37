// What one sink must be sent, decided from its record and from what it says that it holds. No I/O,
// so every disagreement between the two can be tested and simulated.
//
// Each copy gets the smallest remedy. A mirror's table is read again in place wherever a key tells
// old rows from new. A log is loaded again only after it has had every change that there is.
#pragma once

#include "engine/plan/start_plan.h"
#include "sinks/sink_status.h"

namespace tidemark {

struct LaneFacts {
  struct Copy {
    TableId id = 0;
    TableName name;
    CopyIdentity identity;
    // See gets_by_key().
    bool is_by_key = false;
    bool gets_every_operation = true;
    bool is_outbox = false;
    bool is_filtered = false;
    // The copy's identity in the place that the sink moves its rows from.
    std::optional<CopyIdentity> former_identity;
    // Only for a log with schema events. See CopyRecord.
    std::string shape_digest;
    // See SurveyedTable.
    bool is_listed_since_named = false;
  };

  std::string name;
  SinkCapabilities capabilities;
  SinkStatus status;
  std::vector<Copy> copies;
  // See Survey::can_resume().
  std::function<bool(TableId, const std::string&)> can_resume;
  Epoch stream_epoch;
  Lsn source_end;
  // Some sink has been sent a whole table, so the pipeline is past its first load.
  bool pipeline_has_copied = false;
  // A sink of another name had this incarnation.
  bool is_known_by_another_name = false;
  SnapshotMode snapshot = SnapshotMode::Initial;
  OnDrift on_drift = OnDrift::Backfill;
  // False for a lane that only needs the rows that are loaded into others.
  bool may_copy = true;
  // The lane deletes an outbox's published rows, and publishes none.
  bool is_cleaner = false;
  // The stream has every change to a table, from the moment that it takes a followed name.
  bool streams_new_tables = false;
  // A random id for the jobs and any epoch that the plan begins.
  std::string fresh_id;

  [[nodiscard]] bool loads_everything() const {
    return snapshot == SnapshotMode::Initial || snapshot == SnapshotMode::Online;
  }
  // What the sink says of the copy's place.
  [[nodiscard]] TableStatus there(const Copy& copy) const {
    const auto found = status.tables.find(copy.id);
    return found == status.tables.end() ? TableStatus{} : found->second;
  }
};

LaneFacts lane_facts(const Config& config, const Survey& survey, const SinkConfig& sink,
                     SinkStatus status, const State& state);

// Throws StopError, and GapError if the sink has seen a history that the source lacks. A lane that
// was let go gets its cursor only after the record is saved.
PlanNews plan_lane(const LaneFacts& facts, SinkRecord& record);

// The last event that the sink holds of the lane's epoch, if it says.
std::optional<Position> held_position(const SinkCapabilities& capabilities,
                                      const SinkStatus& status, const LaneRecord& lane);

// A job that reads the whole table again because a change to it could not be used.
CopyJob job_after_unusable_change(bool is_by_key, std::string id);

}  // namespace tidemark
