#pragma once

#include <optional>

#include "sinks/postgres/schema/layout.h"
#include "sinks/postgres/statements.h"

namespace tidemark::replica {

// A transaction keeps a few locks for each table that it touches, and the server's table of locks
// holds some thousands.
inline constexpr std::size_t kMostTablesPerCommit = 100;

// One of the sink's tables, and the destination's table for it.
struct TargetEntry {
  TableName name;
  std::shared_ptr<const Table> at_start;
  bool is_document = false;
  // Nothing until the table is created. Keeps its old name until a pending rename is done.
  std::optional<Target> target;
  std::unique_ptr<Statements> statements;

  Layout layout;
  bool may_alter = false;
  bool may_add_columns = false;
  // The table may hold rows that others wrote.
  bool is_shared = false;
  // For a table that the source has renamed: the name that its claim is under.
  std::string former_claim;
  // A table that the sink made, and that this one takes the place of.
  std::optional<TableName> leftover;
  // See TableStatus.
  std::string outdated_by;

  [[nodiscard]] Oid oid() const { return target ? target->oid : 0; }
};

}  // namespace tidemark::replica
