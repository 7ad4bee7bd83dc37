#pragma once

#include <set>
#include <string>
#include <vector>

#include "pgwire/statement_queue.h"
#include "sinks/postgres/claim.h"
#include "sinks/sink_status.h"
#include "sinks/stored_position.h"

namespace tidemark::replica {

// Our row of the destination's progress table. A stored format: see docs/reference/postgres.md.
//
// Whoever writes for a row holds an advisory lock for it, so the position that we read cannot be
// overtaken by a commit of an earlier connection.
class Progress {
 public:
  // Creates the table and the row if need be, and ends an earlier connection that lingers.
  Progress(postgres::Connection& sql, TableName table, std::string writer);

  // What the constructor would find or throw, for status() alone. Changes nothing.
  static Progress peek(postgres::Connection& sql, const TableName& table,
                       const std::string& writer);
  // The writers that have a row, and whose name starts with `prefix`.
  static std::vector<std::string> writers_like(postgres::Connection& sql, const TableName& table,
                                               const std::string& prefix);
  struct Row {
    std::string writer;
    Claims claims;
  };
  // The row with that id. Nothing if `heir` has a row already.
  static std::optional<Row> row_to_inherit(postgres::Connection& sql, const TableName& table,
                                           const std::string& id, const std::string& heir);
  static void rename(postgres::Connection& sql, const TableName& table, const std::string& from,
                     const std::string& to);
  // Deletes a writer's row, and leaves its claims in the register.
  static void drop(postgres::Connection& sql, const TableName& table, const std::string& writer);

  [[nodiscard]] const std::string& writer() const { return writer_; }
  [[nodiscard]] SinkStatus status() const;
  // For a destination table that has that OID today, or zero if it is missing.
  [[nodiscard]] TableStatus status_of(const std::string& name, Oid oid) const;
  [[nodiscard]] const Claims& claims() const { return claims_; }
  // Throws RetryError if the row has gone.
  void check(postgres::Connection& sql) const;

  void enter(const Epoch& epoch) { stored_.enter(epoch); }
  void reached(Position position) { stored_.position = position; }
  void claim(const TableName& name, const Claim& claim);
  [[nodiscard]] const Claim& claim_on(const TableName& name) const {
    return claims_.at(name.text());
  }
  // Clears the claim under `name`, whose table has been renamed.
  void give_up(const std::string& name);
  // The claim, for changing. The next save() stores it.
  Claim& amend(const TableName& name);
  // Records our claims in the register (see Registration). Call within a transaction.
  void enter_register(postgres::Connection& sql) const;
  // Queues the update of our row, within the transaction that holds the changes. The queue reports
  // a miss if the row has gone.
  void save(postgres::StatementQueue& queue);

 private:
  Progress(TableName table, std::string writer)
      : table_{std::move(table)}, writer_{std::move(writer)} {}
  // `row` has the columns id, position and tables, in that order.
  void read_row(const postgres::ResultRow& row);
  void create_table(postgres::Connection& sql) const;

  TableName table_;
  std::string writer_;
  std::string id_;
  bool found_position_ = false;
  StoredPosition stored_;
  Claims claims_;
  std::set<std::string> unsaved_claims_;
};

}  // namespace tidemark::replica
