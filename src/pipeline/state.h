#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/names.h"
#include "core/position.h"
#include "postgres/server_identity.h"

namespace tidemark {

// A sink may hold rows of a table exactly when there is a record of the pair.
struct TableRecord {
  // Which table and which listing in the publication the rows came from.
  Oid oid = 0;
  std::uint64_t listing = 0;
  // What the sink calls the table, if not by its own name.
  std::string rename;
  // Says in what form the sink holds the rows.
  std::string variant;
  // A digest of the sink's shape rules, and the numbers of the columns that they hid.
  std::string rules;
  std::set<int> hidden;
  // The stream went on for a while without it.
  bool left_out = false;
  // Begun or promised, and not finished.
  bool load_due = false;
  // The snapshot's point, for as long as the stream has followed on from it without a break.
  std::optional<Lsn> loaded_at;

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
  std::map<std::string, SinkRecord> sinks;

  friend bool operator==(const State&, const State&) = default;
};

}  // namespace tidemark
