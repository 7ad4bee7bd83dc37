#pragma once

#include <map>
#include <optional>

#include "sinks/postgres/replica_settings.h"
#include "sinks/postgres/sent_columns.h"
#include "sinks/postgres/statements.h"

namespace tidemark::replica {

// A transaction keeps a few locks for each table that it touches, and the server's table of locks
// holds some thousands.
inline constexpr std::size_t kMostTablesPerCommit = 100;

// Keeps each of the sink's tables matched with its target, as the source's shapes change.
class TargetTables {
 public:
  struct Entry {
    TableName name;
    std::shared_ptr<const Table> at_start;
    // Nothing until it is created.
    std::optional<Target> target;
    std::unique_ptr<Statements> statements;

    [[nodiscard]] Oid oid() const { return target ? target->oid : 0; }
  };

  // Changes nothing. Throws StopError for a target that will not do.
  TargetTables(postgres::Connection& sql, const ReplicaSettings& settings,
               const SinkContext& context, bool is_the_source);

  [[nodiscard]] const std::map<TableId, Entry>& all() const { return entries_; }
  // Before the plan can count on it that a withheld column will be cleared.
  void save_notes() { sent_.save(); }
  // It must exist.
  [[nodiscard]] const Target& target(TableId table) const;
  // In transactions of its own, after each of which it calls `on_progress`.
  void create_missing(const std::function<void()>& on_progress);
  // Throws RetryError if one has been dropped or replaced.
  void check();

  // Throws StopError if a foreign key would carry that Truncate to rows that must stay.
  void require_no_cascade(TableId emptied, bool by_load) const;

  // Null until that very shape has been prepared.
  [[nodiscard]] const Statements* prepared(const Table& shape) const;
  // Ends the life of the table's earlier statements. The connection must be free.
  const Statements& prepare(const Table& shape);

 private:
  Target existing(const TableName& name);
  [[nodiscard]] std::map<Oid, const Table*> shapes_by_target() const;

  postgres::Connection& sql_;
  const ReplicaSettings& settings_;
  SentColumns sent_;
  std::map<TableId, Entry> entries_;
};

}  // namespace tidemark::replica
