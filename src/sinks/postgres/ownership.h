#pragma once

#include "sinks/postgres/progress.h"
#include "sinks/postgres/sharing.h"
#include "sinks/postgres/target_tables.h"

namespace tidemark::replica {

// Keeps one connection from emptying a table that holds others' rows, and keeps the evidence of
// which those are in our claims. Its queries need the connection free.
class Ownership {
 public:
  Ownership(postgres::Connection& sql, const ReplicaSettings& settings, const SinkContext& context,
            const TargetTables& tables, Progress& progress);

  // These two come before claim_table(), and change nothing.
  // status() gives what the progress row says, and which tables are shared.
  [[nodiscard]] SinkStatus status() const;
  // Throws what the Truncate that begins a load would.
  void require_replaceable(TableId table) const;

  // Once the table exists, and whenever its layout has changed. Must be committed before any row is
  // written.
  void claim_table(TableId table);
  // Call once all tables are claimed.
  void enter_register();

  // Whether the table may be emptied for that Truncate. If not, call remove_only_ours().
  bool may_empty(const Event& truncate);
  // Throws shared_destination() if the table has rows, and ours cannot be told from the others.
  void remove_only_ours(const Event& truncate);
  // Before a commit that empties tables. Throws RetryError if another writer has joined one.
  void confirm_emptied();
  [[nodiscard]] bool has_emptied() const { return !emptied_.empty(); }

  // For each row that is written. True if the transactions that write it must be noted, because an
  // interrupted load of its table has to start over.
  bool follows(const Event& row) { return !only_loaded_.empty() && follows_load(row); }
  void note_loaded(TableId table, const Claim::Load& more);

 private:
  bool follows_load(const Event& row);
  void stop_following(TableId table);
  [[nodiscard]] std::optional<std::string> reason(const Writers& writers, TableId table,
                                                  bool is_for_reload) const;

  postgres::Connection& sql_;
  TableName progress_table_;
  std::string writer_;
  Sharing sharing_;
  const TargetTables& tables_;
  Progress& progress_;
  Writers writers_;
  // Claims on the tables that already existed, kept until claim_table() records them.
  std::map<TableId, Claim> found_;
  std::set<TableId> claimed_;
  // The tables whose claim has a `load`.
  std::set<TableId> only_loaded_;
  // The tables emptied in the open transaction, each with whether a load emptied it.
  std::map<TableId, bool> emptied_;
};

}  // namespace tidemark::replica
