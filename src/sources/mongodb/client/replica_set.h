#pragma once

#include <optional>

#include "core/problem.h"
#include "sources/mongodb/client/connection.h"

namespace tidemark::mongodb {

// A member's reply to the `hello` command.
struct Hello {
  // Throws StopError for a server that cannot be followed.
  static Hello of(Connection& connection);

  // The set's name and its members.
  std::string set;
  // Tells one run of one member from any other.
  std::string process;
  bool is_primary = false;
  ClusterTime last_write;
  // No election can undo what is at or before this, and reads show it.
  ClusterTime majority_write;
  Timestamp now;
};

// Waits until a majority has all that the member had written at the call.
Hello await_majority(Connection& connection, const std::stop_token& stop);

// One entry of the oplog. Another replica set, or a copy of this one that has gone its own way, may
// have an entry at the same cluster time, but hardly in the same millisecond too.
struct Witness {
  ClusterTime time;
  std::int64_t wall_ms = 0;

  friend bool operator==(const Witness&, const Witness&) = default;
};

// The oplog entry at exactly that time, if there is one.
std::optional<Witness> witness_at(Connection& connection, ClusterTime time);

// The time of the oplog's first entry at or after `time`, if there is one yet.
std::optional<ClusterTime> oplog_entry_from(Connection& connection, ClusterTime time);
// Why a stream cannot resume from the entry at `time`, or empty if it can. Throws RetryError if the
// member has yet to reach that time.
std::optional<std::string> gap_after(Connection& connection, ClusterTime time,
                                     const std::optional<Witness>& witness);
// How long the oplog will keep that entry, if it goes on growing as it has so far.
Duration oplog_margin(Connection& connection, ClusterTime needed, ClusterTime newest);

}  // namespace tidemark::mongodb
