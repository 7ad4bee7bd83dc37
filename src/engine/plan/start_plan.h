// What to do at start-up, decided from what the state, the slot, the server and the sinks each say.
// No I/O, so every disagreement between them can be tested and simulated.
//
// The plan must be carried out in this order, which makes a crash between any two steps harmless:
//
//   1. Drop the slot, if told to. Until step 3, the old state still shows a gap.
//   2. Publish the tables, and plan again with that publication. It must be older than the slot.
//   3. Save the plan's state. If a slot is to be made, it says so, and one found later is ours.
//   4. Make the slot, or a temporary one for its snapshot.
//   5. Save the state after begin_loads(), before any row is sent.
//   6. Save it after each finish_load(), once that table's rows are durable.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/selector.h"
#include "sources/postgres/catalog/drift.h"
#include "state/state.h"
#include "sources/postgres/slot.h"
#include "sinks/sink_status.h"

namespace tidemark {

enum class SnapshotMode : std::uint8_t { Initial, Never, WithNewSlot, Online };
enum class OnDrift : std::uint8_t { Backfill, Stop, Warn };
enum class OnGap : std::uint8_t { Stop, Reload };

struct TableFacts {
  TableName name;
  Oid oid = 0;
  std::uint64_t listing = 0;
  // For a document, a digest of its query and columns.
  std::string variant;
  postgres::TableLayout layout;
  std::optional<Drift> drift;
};

struct SinkFacts {
  std::string name;
  SinkCapabilities capabilities;
  SinkStatus status;
  std::vector<TableId> tables;
  std::map<TableId, std::string> renames;
  // A digest of the shape rules for each table.
  std::map<TableId, std::string> rules;
  // Those that the sink gets by key and with every operation, so that later changes mend any row.
  std::set<TableId> keyed_tables;
  std::set<TableId> outboxes;
  bool wants_messages = true;
};

struct StartFacts {
  std::optional<State> state;
  postgres::ServerIdentity server;
  postgres::Timeline timeline;
  Lsn wal_end;
  // See State.
  bool guarded = false;
  // If this process knows it: no sink has had a change of the state's epoch from beyond this.
  std::optional<Lsn> sent_through;
  std::string slot_name;
  std::optional<postgres::Slot> slot;
  Oid publication = 0;
  // It was missing, and is being created now.
  bool publication_is_new = false;
  // By table id.
  std::vector<TableFacts> tables;
  std::vector<SinkFacts> sinks;
  // One that the last attempt met in the stream.
  std::optional<std::string> known_gap;

  SnapshotMode snapshot = SnapshotMode::Initial;
  OnGap on_gap = OnGap::Stop;
  OnDrift on_drift = OnDrift::Backfill;
  // Tables of the last session that no longer exist.
  std::vector<TableName> dropped;
  // Random, for any epoch or backfills that the plan begins.
  std::string fresh_id;
};

struct PlannedLoad {
  std::size_t sink = 0;
  TableId table = 0;
  // Start with a truncate.
  bool replace = false;
  // Its pages are the same for all sinks of the table.
  std::optional<PartialLoad> resumes;

  friend bool operator==(const PlannedLoad&, const PlannedLoad&) = default;
};

struct StartPlan {
  bool drop_slot = false;
  bool create_slot = false;
  State state;
  std::vector<PlannedLoad> loads;
  std::vector<std::string> warnings;
  std::set<TableName> drifted;
};

// Why the stream cannot go on from where the sinks are.
std::optional<std::string> find_gap(const StartFacts& facts);
// Throws GapError, unless the policy is to reload.
StartPlan plan_start(const StartFacts& facts);

// The tables that the plan loads, or must backfill.
std::set<TableId> tables_to_read(const StartFacts& facts, const StartPlan& plan);

// Made if it is missing.
TableRecord& table_record(State& state, const StartFacts& facts, std::size_t sink, TableId table);

// A first load records its snapshot's point, so that in a shared table it can go on from there.
void begin_loads(State& state, const StartFacts& facts, const std::vector<PlannedLoad>& loads,
                 Lsn snapshot_point);
// Some more of the table is durable.
void advance_load(State& state, const StartFacts& facts, const std::vector<PlannedLoad>& loads,
                  TableId table, const PartialLoad& partial, Position mark);
void finish_load(State& state, const StartFacts& facts, const std::vector<PlannedLoad>& loads,
                 TableId table, Lsn snapshot_point);

// What each sink gets, once the plan's loads have their snapshot.
std::vector<Route> plan_routes(const StartFacts& facts, const StartPlan& plan, Lsn snapshot_point);

}  // namespace tidemark
