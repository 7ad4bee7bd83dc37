#pragma once

#include "sinks/postgres/applier.h"
#include "sinks/postgres/ownership.h"

namespace tidemark::replica {

// One connection to the destination, and the transactions on it.
class Replica {
 public:
  Replica(const ReplicaSettings& settings, const SinkContext& context);

  [[nodiscard]] SinkStatus status() const;
  void start(const SinkSession& session);
  // Commits at the last source commit, and leaves the transaction after it open.
  void write(const Delivery& delivery);
  // Commits a load's rows that have waited long enough, and looks for lost tables now and then.
  std::optional<Instant> advance();

  // See Sink::settle().
  bool settle();

 private:
  [[nodiscard]] SchemaFollower::Steps schema_steps();
  void begin_ddl();
  void give_postponed_keys();
  void apply(std::span<const Event> events);
  [[nodiscard]] bool came_from_here(const Transaction& transaction) const;
  // Keeps a load's transaction open for more tables. False if it must be committed now.
  bool postpone_commit(std::span<const Event> events);
  void begin();
  void commit();

  postgres::Connection sql_;
  postgres::StatementQueue queue_{sql_};
  std::unique_ptr<TargetTables> tables_;
  std::unique_ptr<Progress> progress_;
  std::unique_ptr<Ownership> ownership_;
  std::unique_ptr<Applier> applier_;
  // Empty unless changes that came from the destination are to be passed over.
  std::string own_origin_;
  SinkSession session_;
  bool in_transaction_ = false;
  bool inside_source_transaction_ = false;
  BatchId last_batch_ = 0;
  // While the open transaction holds only a load's rows, and waits for more.
  std::optional<Instant> commit_due_;
  std::set<TableId> loaded_tables_;
  Instant next_check_;
};

}  // namespace tidemark::replica
