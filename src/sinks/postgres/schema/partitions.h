// Keeps the partitions of a table of the destination like the source's. A partition is known by its
// bound and those above it, whatever it is called.
#pragma once

#include <functional>

#include "core/definitions.h"
#include "sinks/postgres/target.h"

namespace tidemark::replica {

class PartitionPlan {
 public:
  // `ours` is Layout::partitions, and `schema` ReplicaSettings::schema. Nothing is planned unless
  // both tables are partitioned alike.
  PartitionPlan(TableName table, const Partitioning& source, const Partitioning& here,
                const std::set<std::string>& ours, std::string schema);

  [[nodiscard]] bool is_empty() const {
    return missing_.empty() && stale_.empty() && renames_.empty();
  }
  [[nodiscard]] bool lacks_any() const { return !missing_.empty(); }
  // For Layout::partitions, once it is carried out.
  [[nodiscard]] const std::set<std::string>& paths() const { return paths_; }
  // For a person, where no default partition has taken rows meanwhile.
  [[nodiscard]] std::vector<std::string> statements(postgres::Connection& sql) const;
  // Rows that belong in a new partition are moved there. `free_name` may drop a table that has a
  // partition's name, and `pause` may commit.
  void carry_out(postgres::Connection& sql, const Target& target,
                 const std::function<void(const TableName&)>& free_name,
                 const std::function<void()>& pause) const;

 private:
  using Names = std::map<TableName, TableName>;

  [[nodiscard]] TableName wanted_name(const TableName& source) const;
  std::string creation(postgres::Connection& sql, const Partition& partition, Names& names) const;

  TableName table_;
  std::string schema_;
  std::set<std::string> paths_;
  // The source's, each after its parent.
  std::vector<Partition> missing_;
  // The destination's: the topmost that the source has lost, and defaults that get a sibling.
  std::vector<Partition> stale_;
  std::vector<Partition> defaults_;
  // The destination's names, by the source's.
  Names matches_;
  Names renames_;
};

}  // namespace tidemark::replica
