#pragma once

#include <map>
#include <string>

#include "postgres/statement_queue.h"
#include "sinks/sink_status.h"
#include "sinks/stored_position.h"

namespace tidemark::replica {

// Our row of the destination's progress table. A stored format: see docs/postgres.md.
//
// Whoever writes for a row holds an advisory lock for it, so the position that we read cannot be
// overtaken by a commit of an earlier connection.
class Progress {
 public:
  // Creates the table and the row if need be, and ends an earlier connection that lingers.
  Progress(postgres::Connection& sql, const TableName& table, std::string writer);

  [[nodiscard]] SinkStatus status() const;
  // For a destination table that has that OID today, or zero if it is missing.
  [[nodiscard]] TableStatus status_of(const TableName& name, Oid oid) const;
  // Throws RetryError if the row has gone.
  void check(postgres::Connection& sql) const;

  void enter(const Epoch& epoch) { stored_.enter(epoch); }
  void reached(Position position) { stored_.position = position; }
  void claim(const TableName& name, Oid oid);
  void loaded(const TableName& name, Position mark);
  // Within the transaction that holds the changes. It is a miss if the row has gone.
  void save(postgres::StatementQueue& queue);

 private:
  struct Claim {
    Oid oid = 0;
    std::optional<Position> mark;
  };

  void create_table(postgres::Connection& sql, const TableName& table) const;
  void lock(postgres::Connection& sql) const;

  std::string table_;
  std::string writer_;
  std::string id_;
  bool found_position_ = false;
  StoredPosition stored_;
  std::map<std::string, Claim> claims_;
  bool claims_changed_ = false;
};

}  // namespace tidemark::replica
