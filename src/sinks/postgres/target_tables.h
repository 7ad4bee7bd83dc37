#pragma once

#include <map>
#include <optional>

#include "sinks/postgres/schema/follower.h"
#include "sinks/postgres/sent_columns.h"

namespace tidemark::replica {

// Keeps each of the sink's tables matched with its target, as the source's shapes change.
class TargetTables {
 public:
  // These two change nothing. The second throws StopError for a target that will not do.
  TargetTables(postgres::Connection& sql, const ReplicaSettings& settings,
               const SinkContext& context, bool is_the_source);
  void inspect(const SinkContext& context, const std::string& writer);

  [[nodiscard]] const std::map<TableId, TargetEntry>& all() const { return entries_; }
  // The claims that inspect() went by.
  [[nodiscard]] const Claims& inspected_claims() const { return claims_; }
  // Valid only after inspect().
  [[nodiscard]] SchemaFollower& schema() { return *schema_; }
  // Before the plan can count on it that a withheld column will be cleared.
  void save_notes() { sent_.save(); }
  // The destination's table, which must exist by now.
  [[nodiscard]] const Target& target(TableId table) const;
  // Creates and alters the destination's tables. See SchemaFollower::start().
  void start(const std::set<TableId>& rereads, const SchemaFollower::Steps& steps);
  // Throws RetryError if a destination table has been dropped or replaced.
  void check();

  // Throws StopError if a foreign key would carry that Truncate to rows that must stay.
  void require_no_cascade(TableId emptied, bool by_load) const;

  // Null until that very shape has been prepared.
  [[nodiscard]] const Statements* prepared(const Table& shape) const;
  // Ends the life of the table's earlier statements. The connection must be free.
  const Statements& prepare(const Table& shape);

 private:
  Target existing(const TableName& name);
  void require_usable(const TargetEntry& entry);
  void require_harmless_referrers();
  [[nodiscard]] std::map<Oid, const Table*> shapes_by_target() const;

  postgres::Connection& sql_;
  const ReplicaSettings& settings_;
  SentColumns sent_;
  std::map<TableId, TargetEntry> entries_;
  Claims claims_;
  std::unique_ptr<SchemaFollower> schema_;
};

}  // namespace tidemark::replica
