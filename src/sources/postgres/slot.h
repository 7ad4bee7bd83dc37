#pragma once

#include <optional>
#include <string>

#include "pgwire/connection.h"

namespace tidemark::postgres {

struct Slot {
  Lsn confirmed;
  // The server removed WAL or catalog rows that the slot needs.
  bool invalidated = false;
  // The process that is using it, or has reserved it.
  std::optional<int> holder;
  // Standbys may keep a copy of it.
  bool failover = false;
};

// A StopError if the slot exists but is not a pgoutput slot of this database.
std::optional<Slot> find_slot(Connection& sql, const std::string& name);
// Gives the walsender of a closed connection the moment that it takes to let go of the slot.
std::optional<Slot> find_settled_slot(Connection& sql, const std::string& name,
                                      const std::stop_token& stop);
// Like find_settled_slot(), but throws RetryError if the slot stays in use.
std::optional<Slot> find_unused_slot(Connection& sql, const std::string& name,
                                     const std::stop_token& stop);
void require_free_slot(Connection& sql);

// Has the slot count as in use for as long as this connection lives. False if another has done so.
bool reserve_slot(Connection& sql, const std::string& name);
void wait_for_walsender_to_leave(Connection& sql, const std::string& name);

struct SlotRequest {
  std::string name;
  // Lives only as long as the connection.
  bool temporary = false;
  // The snapshot lives until that connection's next command, and holds back vacuum meanwhile.
  bool export_snapshot = false;
  bool failover = false;
  // While an open transaction holds the slot up: told positions that its point will be above.
  std::function<void(Lsn)> on_wait;
};

// Transactions that commit before `point` are in the snapshot; all others are in the slot.
struct SlotStart {
  Lsn point;
  std::string snapshot;
};

// Waits for every transaction that has written something and is still open.
SlotStart create_slot(Connection& replication, Connection& sql, const SlotRequest& request);
void drop_slot(Connection& sql, const std::string& name);
void end_slot_reader(Connection& sql, const std::string& name);
void enable_failover(Connection& replication, const std::string& name);

}  // namespace tidemark::postgres
