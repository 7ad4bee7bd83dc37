#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/names.h"
#include "core/position.h"
#include "sources/postgres/read/pages_read.h"
#include "sources/postgres/server_identity.h"
#include "sources/postgres/catalog/table_layout.h"

namespace tidemark {

// The durable part of a load that is not finished. See loader.h.
struct PartialLoad {
  // Of the first attempt's snapshot.
  Lsn point;
  std::map<Oid, postgres::PagesRead> leaves;

  friend bool operator==(const PartialLoad&, const PartialLoad&) = default;
};

// A table, or some of it, being read again while the stream goes on. The enums' numbers are stored.
struct Backfill {
  // What becomes of rows that the source lacks. A sink that cannot list its keys is truncated
  // first.
  enum class Removal : std::uint8_t { None, InMirrors, Everywhere, Truncate };
  enum class Step : std::uint8_t { Start, Rows, Sweep, Done };

  std::string id;
  // The copy is wrong or incomplete until it ends.
  bool required = false;
  Removal removal = Removal::None;
  // Only rows that meet this SQL, or only those that this file in the state directory lists.
  std::string condition;
  std::string keys_file;
  // In rows a second. Zero for no limit.
  std::uint64_t rate = 0;
  Step step = Step::Start;
  bool has_truncated = false;
  // The last key read, packed.
  std::string cursor;
  std::uint64_t rows = 0;

  [[nodiscard]] bool is_whole() const { return condition.empty() && keys_file.empty(); }
  // To give it up now would leave the copy wrong or incomplete.
  [[nodiscard]] bool must_finish() const { return required || has_truncated; }
  friend bool operator==(const Backfill&, const Backfill&) = default;
};

// A sink may hold rows of a table exactly when there is a record of the pair.
struct TableRecord {
  // Which table and which listing in the publication the rows came from.
  Oid oid = 0;
  std::uint64_t listing = 0;
  // What the sink calls the table, if not by its own name.
  std::string rename;
  // Says in what form the sink holds the rows.
  std::string variant;
  // A digest of the sink's shape rules.
  std::string rules;
  // The stream went on for a while without it.
  bool left_out = false;
  // Begun or promised, and not finished.
  bool load_due = false;
  // The snapshot's point, for as long as the stream has followed on from it without a break.
  std::optional<Lsn> loaded_at;
  // For a sink that records loads: it has held this one durably.
  std::optional<Position> mark;
  // The sink holds the changes below this, and a backfill's rows that a replay of them would undo.
  Lsn settled_below;
  // See TableRoute.
  Lsn mend_below;
  std::optional<PartialLoad> partial;
  std::optional<Backfill> backfill;
  // What the sink last said of its destination. Only for `check`, which cannot ask.
  bool shared = false;
  // How the copy has drifted, if it was left so.
  std::string drift;
  // That drift may have left rows which the source lacks.
  bool drift_left_rows = false;

  // Changes whenever the copy is read again whole, or drifts.
  [[nodiscard]] std::string version(const Epoch& epoch) const {
    return epoch.id + ' ' + loaded_at.value_or(Lsn{}).text() + ' ' + drift;
  }

  friend bool operator==(const TableRecord&, const TableRecord&) = default;
};

struct SinkRecord {
  std::string incarnation;
  // For a sink that stores positions: it has held this one durably. Evidence only.
  std::optional<Position> position;
  std::map<TableName, TableRecord> tables;

  friend bool operator==(const SinkRecord&, const SinkRecord&) = default;
};

// What the slot cannot record. Nothing here is ever used as a place to start the stream.
struct State {
  postgres::ServerIdentity server;
  std::uint32_t timeline = 0;
  std::string slot;
  Oid publication = 0;
  Epoch epoch;
  // The highest position ever offered to the server, written before it is offered. Nothing while
  // the slot is still being made.
  std::optional<Lsn> offered;
  // The stream held only what a standby had, so a promotion cannot have undone any of it.
  bool guarded = false;
  std::map<std::string, SinkRecord> sinks;
  // As last seen, with whatever that called for entered above.
  std::map<TableName, postgres::TableLayout> layouts;

  friend bool operator==(const State&, const State&) = default;
};

}  // namespace tidemark
