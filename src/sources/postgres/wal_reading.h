#pragma once

#include <optional>
#include <string>

#include "pgwire/connection.h"

namespace tidemark::postgres {

// Where the server's WAL ends, and how much of it one slot keeps.
struct WalReading {
  struct SlotHealth {
    Lsn confirmed;
    std::uint64_t retained = 0;
    // As in pg_replication_slots.
    std::string wal_status;
    std::optional<std::int64_t> safe_wal_size;
    bool active = false;
  };

  // All that was committed by then lies below `inserted`.
  Instant asked;
  // On a standby, both are where replay stands.
  Lsn inserted;
  Lsn flushed;
  bool standby = false;
  // Tells one run of one server from any other.
  std::string started_at;
  // How far the server's clock is ahead of ours.
  Duration clock_lead{};
  std::optional<std::uint64_t> max_slot_wal_keep_size;
  std::optional<SlotHealth> slot;

  // A position that lies beyond every commit that starts at or before `lsn`, and that the stream
  // will reach once the WAL is flushed through `lsn`.
  [[nodiscard]] Lsn beyond(Lsn lsn) const { return lsn < flushed ? Lsn{lsn.offset() + 1} : lsn; }
  // Whether that may take a nudge.
  [[nodiscard]] bool may_stall_before(Lsn lsn) const {
    return flushed < inserted && lsn <= inserted;
  }
};

WalReading read_wal(Connection& sql, const std::string& slot = {});

// On an idle server, the WAL's last records may never be flushed. An empty commit after them is.
void nudge_wal(Connection& sql);

// A position that the stream will reach, and that lies beyond every commit made at or before `lsn`,
// or by now if there is none.
Lsn reachable_position(Connection& sql, std::optional<Lsn> lsn);

// Ends its reader first. Does nothing unless it still keeps more than `budget`.
void drop_slot_if_over(Connection& sql, const std::string& slot, std::uint64_t budget);

}  // namespace tidemark::postgres
