// Keeps the destination's tables like the source's, as far as the sink may alter them. Where it may
// not, it stops before a row is written, with the SQL for a person to run.
//
// A lane is opened again after each migration, and its sink is only ever sent the present shapes.
// So all of this happens as the sink starts, but for what needs whole tables.
#pragma once

#include "core/duty_cycle.h"
#include "sinks/postgres/replica_settings.h"
#include "sinks/postgres/schema/composites.h"
#include "sinks/postgres/schema/partitions.h"
#include "sinks/postgres/schema/schema_copy.h"
#include "sinks/postgres/target_entry.h"
#include "sinks/postgres/writers.h"

namespace tidemark::replica {

class SchemaFollower final : private ColumnTypes {
 public:
  using Entries = std::map<TableId, TargetEntry>;
  // The connection is in a transaction before and after each of these.
  struct Steps {
    // Enters the table's layout in its claim.
    std::function<void(TableId)> record;
    std::function<void()> commit;
  };

  // Only reads. Fills in the entries, and throws StopError for one that needs a person.
  SchemaFollower(postgres::Connection& sql, const ReplicaSettings& settings,
                 const SinkContext& context, const Writers& writers, Entries& entries);

  // Whether start() will alter the table, so that its fit cannot be judged before then.
  [[nodiscard]] bool will_alter(TableId table) const { return altered_.contains(table); }
  // Within a transaction. The rows of `rereads` may be spoiled.
  void start(const std::set<TableId>& rereads, const Steps& steps);

  // See Layout::awaits_key.
  [[nodiscard]] bool has_postponed_keys() const { return has_postponed_keys_; }
  // Within a transaction.
  void give_postponed_keys(const Steps& steps);

  [[nodiscard]] bool is_due_to_settle() const { return schema_ && settling_.is_due(Clock::now()); }
  // Reads the source's definitions for settle(). False if the source cannot be asked now, or its
  // tables have changed.
  bool look_at_source();
  // Creates the indexes and constraints that had to wait for the rows. Call within a transaction,
  // once the tables are loaded.
  void settle(const Steps& steps);

  // For a row that a constraint has refused. Whether it has dropped one that the source lacks, or
  // did when the row was written.
  bool loosen(TableId table, const postgres::SqlError& failure);
  // SQL that lets the table take such a row, or empty.
  std::string fix_for(TableId table, const postgres::SqlError& failure);
  // For a value that a table has refused. The stream does not say when a composite type gets other
  // fields, so the survey may be outdated, and then this throws RetryError.
  void require_current_types(TableId table) const;

 private:
  [[nodiscard]] std::string signature(const Table& shape, const Column& column) const override;
  [[nodiscard]] std::string type(const Table& shape, const Column& column) const override;
  [[nodiscard]] std::string generation(const Table& shape, const Column& column) const override;
  [[nodiscard]] bool is_full_copy(const TargetEntry& entry) const;

  void read_source_schema();
  // Whether the sink made the table, no longer writes it, and was its only writer.
  [[nodiscard]] bool may_drop(const TableName& table) const;
  void recall(TargetEntry& entry, const Writers& writers, const SinkContext& context) const;
  void release_partitions(const SinkContext& context, const Writers& writers);
  void inspect(TableId table, TargetEntry& entry);
  [[nodiscard]] Migration migration_of(const TargetEntry& entry) const;
  const Definitions& source_partitions();
  PartitionPlan partitions_of(const TargetEntry& entry, bool is_new = false);

  [[nodiscard]] bool may_alter_type(const TargetEntry& entry, const CompositeChange& change) const;
  // Such a row type gets its fields by its table's migration.
  [[nodiscard]] bool is_of_followed_table(const CompositeChange& change) const;
  void inspect_composites(TargetEntry& entry);
  // Whether the column's composite type has changed at the destination since the sink last started,
  // as when a person has run a printed fix.
  [[nodiscard]] bool has_other_fields(const TargetEntry& entry, const Column& column) const;
  [[nodiscard]] bool will_get_other_fields(const TargetEntry& entry, const Column& column) const;
  void note_composites(const Steps& steps);
  // Before the tables, whose new expressions may need a new field, and again after them.
  void follow_composites(bool are_tables_done);
  void alter_type(const CompositeChange& change);
  [[noreturn]] void refuse_type(const TargetEntry& entry, const Column& column,
                                const CompositeChange& change) const;

  void rename_tables(const Steps& steps);
  void follow_enums();
  void create(TableId table, TargetEntry& entry, const Steps& steps);
  void migrate(TargetEntry& entry, bool is_reread);
  std::optional<postgres::SqlError> try_to_migrate(TargetEntry& entry, const Migration& migration,
                                                   Migration::Rows rows);
  void follow_partitions(TargetEntry& entry, bool is_new, const Steps& steps);
  std::optional<postgres::SqlError> give_key(TargetEntry& entry, bool is_new);
  void drop_if_left_over(const TableName& name);
  void count_change(const Steps& steps);
  void read_again(TargetEntry& entry);
  void note_layout(TargetEntry& entry) const;

  postgres::Connection& sql_;
  const ReplicaSettings& settings_;
  std::string source_;
  std::function<Definitions(Definitions::Scope)> definitions_;
  Entries& entries_;
  // Only for a full copy.
  std::optional<SchemaCopy> schema_;
  std::optional<Definitions> source_partitions_;
  std::optional<Definitions> partitions_here_;
  std::set<TableId> altered_;
  // Claims on the tables that the sink created, including those that it no longer writes.
  std::map<Oid, Claim> made_tables_;
  std::function<bool(const Target&, const Claim&)> is_shared_;
  std::size_t uncommitted_ = 0;
  bool has_postponed_keys_ = false;
  Instant next_look_;
  DutyCycle settling_{300, std::chrono::seconds{30}};
};

// Whether one of these tables' layouts lists that object.
bool is_copied(const SchemaFollower::Entries& entries, const std::string& object);

}  // namespace tidemark::replica
