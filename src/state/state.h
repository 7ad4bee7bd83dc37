#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "core/drift.h"
#include "core/names.h"
#include "core/position.h"
#include "sources/source.h"

// What the source cannot record. The enums' numbers are stored. See docs/internals/state.md.
namespace tidemark {

// A table, or some of it, being read into one sink.
struct CopyJob {
  enum class Placement : std::uint8_t {
    // From an exact snapshot, at one point of the lane's stream: a load.
    Snapshot,
    // In chunks by key, between the stream's transactions: a backfill or a repair.
    InStream,
  };
  enum class Step : std::uint8_t { Start, Rows, Sweep, Done };

  std::string id;
  Placement placement = Placement::InStream;
  // The copy is wrong or incomplete until this job ends.
  bool required = false;
  Removal removal = Removal::None;
  // Only rows that meet this SQL, or only those that this file in the state directory lists.
  std::string condition;
  std::string keys_file;
  // In rows a second. Zero for no limit.
  std::uint64_t rate = 0;

  Step step = Step::Start;
  bool has_truncated = false;
  // What is durable in the sink: the last key read, packed, or a snapshot's own cursor.
  std::string cursor;
  std::uint64_t rows = 0;
  // The point of the snapshot that the job goes on from. Zero if it would start over.
  Lsn point;
  // The load is of an outbox that was published late, whose rows are older events than its stream.
  bool precedes_stream = false;

  [[nodiscard]] bool is_load() const { return placement == Placement::Snapshot; }
  [[nodiscard]] bool is_whole() const { return condition.empty() && keys_file.empty(); }
  // To give the job up now would leave the copy wrong or incomplete.
  [[nodiscard]] bool must_finish() const { return required || has_truncated; }
  friend bool operator==(const CopyJob&, const CopyJob&) = default;
};

// Which rows a copy holds, and in what form. If any of it changes, the stream no longer leads on
// from those rows.
struct CopyIdentity {
  // See Table::relation and SurveyedTable::listing.
  Oid relation = 0;
  std::uint64_t listing = 0;
  // What the sink calls the table, if not by its own name.
  std::string rename;
  // The sink's own word on place and form, a document's query, and a mirror's shape rules.
  std::string variant;
  // A digest of the sink's shape rules.
  std::string rules;
  // The sink's word on place and form, with the key. While it stays, new rows replace old ones.
  // Unknown in a state of format 1.
  std::optional<std::string> place;
  // See ShapePlan::numbers_read.
  std::map<std::string, int> inputs;
  // By name, the number of each column outside the source's key that decides a row's key or route
  // in the sink.
  std::map<std::string, int> locators;
  // The names that have passed from a dropped column to another, each with the offset at which that
  // was noticed. An entry stays until the lane has come that far.
  std::map<std::string, Lsn> handed_over;

  friend bool operator==(const CopyIdentity&, const CopyIdentity&) = default;
};

struct CopyRecord {
  // The stream keeps the copy up to date.
  struct Following {
    friend bool operator==(const Following&, const Following&) = default;
  };
  // The stream has gone on without this copy, which is therefore stale.
  struct LeftOut {
    bool was_incomplete = false;
    friend bool operator==(const LeftOut&, const LeftOut&) = default;
  };

  CopyIdentity identity;
  std::variant<Following, CopyJob, LeftOut> state;
  // Where the table was last read whole, for as long as the stream has followed on without a break.
  std::optional<Lsn> copied_at;
  // For a sink that records loads: the latest load mark that it has held durably.
  std::optional<Position> mark;
  // See TableRoute::skip_below and TableRoute::fill_below.
  Lsn skip_below;
  Lsn fill_below;
  // Drift found at the source, and not yet seen by the lane.
  std::optional<Drift> new_drift;
  // How the copy has drifted, if it was left so.
  std::string drift;
  // That drift may have left rows which the source lacks.
  bool drift_left_rows = false;
  // The table has another name now, and the mirror has yet to remove what it has under this one.
  bool was_renamed = false;
  // The id of a rebuild, or empty. See SinkSession::rebuilds. The new place is full once the copy
  // has no job.
  std::string rebuild;
  // For a log with schema events: a digest of the shape that it was last told.
  std::string announced_shape;
  // For a log. See TableRoute.
  bool had_other_rules = false;

  [[nodiscard]] const CopyJob* job() const { return std::get_if<CopyJob>(&state); }
  [[nodiscard]] CopyJob* job() { return std::get_if<CopyJob>(&state); }
  [[nodiscard]] bool is_left_out() const { return std::holds_alternative<LeftOut>(state); }
  [[nodiscard]] bool is_incomplete() const {
    const auto* const left_out = std::get_if<LeftOut>(&state);
    return job() != nullptr ? job()->must_finish()
                            : left_out != nullptr && left_out->was_incomplete;
  }
  // The copy's first load is planned, and the sink has been sent nothing of it.
  [[nodiscard]] bool is_untouched() const {
    return job() != nullptr && job()->is_load() && job()->removal == Removal::None;
  }
  // Changes whenever the copy is read again whole, or drifts.
  [[nodiscard]] std::string version(const Epoch& epoch) const {
    return epoch.id + ' ' + copied_at.value_or(Lsn{}).text() + ' ' + drift;
  }

  friend bool operator==(const CopyRecord&, const CopyRecord&) = default;
};

// Why a lane last failed.
struct LaneTrouble {
  std::string cause;
  // Empty if the lane retries by itself.
  std::string fix;
  // The id of the row that was refused, if that is the cause.
  std::string row_id;

  friend bool operator==(const LaneTrouble&, const LaneTrouble&) = default;
};

// The part of a sink's record that does not grow with its tables.
struct LaneRecord {
  // What has become of the stream since the lane last planned.
  enum class Break : std::uint8_t {
    None,
    // The pipeline's first stream has begun.
    NewStream,
    // A stream was found without a state.
    TakenOver,
    // Changes that the sink needs are gone.
    Gap,
    // A person has moved the cursor back. It lasts until the sink has started.
    Replay,
  };

  // A digest of the destination, by which a renamed sink is recognised.
  std::string destination;
  // Reading the source again would give the sink all that it should hold.
  bool can_be_rebuilt = false;
  std::string incarnation;
  // The epoch that the sink stores with its position. Empty until the lane has planned.
  std::optional<Epoch> epoch;
  Break stream_break = Break::None;
  // The sink holds durably all that commits below this. Nothing once it has been let go.
  std::optional<Lsn> cursor;
  // For a sink that stores positions: the highest that it has held durably. Used only to detect
  // that the sink has lost data.
  std::optional<Position> position;
  // Until the sink has been asked: if it holds more than this, it has seen another history.
  std::optional<Lsn> shared_history;
  // A log's cursor in the journal of the epoch before, while that has more for it.
  std::optional<Lsn> former_cursor;
  // When a log left the config. The journal keeps its backlog for a while.
  std::optional<Timestamp> removed_at;
  bool is_paused = false;
  std::optional<LaneTrouble> trouble;
  // Rows that a person has told the lane to set aside.
  std::set<std::string> skipped_rows;
  // By an outbox's name, why the stream may have lacked some of its events. Nothing can bring those
  // back, so an entry stays until a person acknowledges it.
  std::map<std::string, std::string> missed_events;
  // See PathGuard::StepsLeft.
  std::map<std::string, std::size_t> path_steps_left;

  friend bool operator==(const LaneRecord&, const LaneRecord&) = default;
};

struct SinkRecord {
  LaneRecord lane;
  std::map<TableName, CopyRecord> tables;
  // The tables that the sink could not hold when its lane last planned.
  std::vector<TableProblem> unheld;

  friend bool operator==(const SinkRecord&, const SinkRecord&) = default;
};

// One table in one sink.
using CopyName = std::pair<std::string, TableName>;

struct State {
  // See Survey::record. Whatever its tables' drift called for is entered in the same save.
  std::string source;
  Epoch epoch;
  // The epoch of an earlier journal that some log has yet to finish.
  std::optional<Epoch> former_epoch;
  // The highest checkpoint ever released to the source, saved before the release. Empty until the
  // stream begins.
  std::optional<Checkpoint> released;
  // See SourceMemory::last_read.
  std::optional<Checkpoint> last_read;
  // See Survey::outlives_failover.
  bool outlives_failover = false;
  std::map<std::string, SinkRecord> sinks;
  // The last survey's problems, for the status.
  std::vector<TableProblem> table_problems;

  // Null if the sink has no record of that table.
  [[nodiscard]] const CopyRecord* find_copy(const std::string& sink, const TableName& table) const {
    const auto found = sinks.find(sink);
    if (found == sinks.end() || !found->second.tables.contains(table)) return nullptr;
    return &found->second.tables.at(table);
  }

  friend bool operator==(const State&, const State&) = default;
};

}  // namespace tidemark
