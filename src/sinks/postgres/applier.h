#pragma once

#include <functional>
#include <map>
#include <span>
#include <unordered_map>

#include "core/arena.h"
#include "sinks/postgres/claim.h"
#include "sinks/postgres/statements.h"
#include "sinks/postgres/target_tables.h"
#include "sinks/sink.h"

namespace tidemark::replica {

// Applies events inside the destination's open transaction.
//
// Readers see only commits, so a row's changes are merged into the last, and each table's go as one
// statement. Where a constraint or a trigger could tell, they go one by one, pipelined. If the
// server refuses anything, all is undone and done again with more care, to find the row at fault.
class Applier {
 public:
  struct Change {
    const Event* event;
    const Statements* table;
  };

  Applier(postgres::Connection& sql, postgres::StatementQueue& queue, TargetTables& tables,
          SinkSession session)
      : sql_{sql}, queue_{queue}, tables_{tables}, session_{std::move(session)} {}

  // If `written` is given, it gets how many rows were taken, and by which subtransactions.
  void apply(std::span<const Change> changes, Claim::Load* written);

 private:
  enum class Outcome : std::uint8_t { Inserted, Replaced, Deleted };
  struct Pending {
    std::vector<std::pair<Row, Outcome>> rows;
    // Empty while there are only new rows, which cannot share a key.
    std::unordered_map<std::string, std::size_t> by_key;
  };

  // Runs `work` in a savepoint. Returns the error if a row was refused, and `work` is then undone.
  std::optional<postgres::SqlError> attempt(const std::function<void()>& work);
  void truncate(std::span<const Change> changes);
  void apply_rows(std::span<const Change> changes);
  void apply_alone(const Change& change);
  std::optional<postgres::SqlError> try_alone(const Change& change);
  // Resolves a unique violation that stale rows cause (see StaleRows). False if it could not.
  bool remove_stale_rows(const Change& change);
  void pass_over(const Change& change);
  void clear_withheld(const Change& change);
  void refuse(const Change& change, const postgres::SqlError& failure);
  std::optional<std::size_t> find_misfit(const Change& change);
  void require_whole_values(Row row, const Statements& table);

  void add(const Event& event, const Statements& table);
  bool merge(const Event& event, const Statements& table);
  void upsert_whole(const Event& event, const Statements& table);
  void flush(const Statements& table);
  void flush_all();

  postgres::Connection& sql_;
  postgres::StatementQueue& queue_;
  TargetTables& tables_;
  SinkSession session_;
  // COPY is the fastest, but fails on a row that is already there.
  bool may_copy_ = true;
  std::map<const Statements*, Pending> pending_;
  // The one table that needs order and has rows pending, all of them inserts.
  const Statements* ordered_run_ = nullptr;
  Arena merged_rows_;
  Claim::Load* written_ = nullptr;
};

}  // namespace tidemark::replica
