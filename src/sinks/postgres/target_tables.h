#pragma once

#include <map>
#include <optional>

#include "sinks/postgres/statements.h"
#include "sinks/sink.h"

namespace tidemark::replica {

struct TargetOptions {
  // Empty for each table's own.
  std::string schema;
  bool create_tables = false;
  bool add_columns = false;

  [[nodiscard]] TableName name_of(const SinkTable& table) const {
    return {schema.empty() ? table.shape->name.schema : schema, table.name().table};
  }
};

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
  TargetTables(postgres::Connection& sql, TargetOptions options, const SinkContext& context,
               bool is_the_source);

  [[nodiscard]] const std::map<TableId, Entry>& all() const { return entries_; }
  void create_missing();
  // Throws RetryError if one has been dropped or replaced.
  void check();

  // Null until that very shape has been prepared.
  [[nodiscard]] const Statements* prepared(const Table& shape) const;
  // Ends the life of the table's earlier statements. The connection must be free.
  const Statements& prepare(const Table& shape);

 private:
  Target existing(const TableName& name);

  postgres::Connection& sql_;
  TargetOptions options_;
  std::map<TableId, Entry> entries_;
};

}  // namespace tidemark::replica
