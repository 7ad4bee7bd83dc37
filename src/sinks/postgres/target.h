#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/schema.h"
#include "postgres/connection.h"

namespace tidemark::replica {

// A table of the destination, as its catalog describes it.
struct Target {
  struct Field {
    // SQL, for the base type with no length: a cast to it never cuts a value short.
    std::string type;
    // With its length.
    std::string exact_type;
    // For an array, its elements'.
    Oid type_oid = 0;
    std::int32_t type_modifier = -1;
    bool not_null = false;
    bool generated = false;
    // GENERATED ALWAYS AS IDENTITY, which no UPDATE may set.
    bool always_identity = false;
  };

  TableName name;
  Oid oid = 0;
  bool partitioned = false;
  std::map<std::string, Field> fields;
  // Those that are checked row by row, and cover plain columns of every row.
  std::vector<std::set<std::string>> unique_keys;
  // Unique and exclusion indexes of every kind that are checked row by row.
  std::size_t immediate_checks = 0;
  // Foreign keys among them.
  bool has_active_triggers = false;
  bool is_referenced = false;
  // Deleting its rows would change another table's.
  bool deletes_cascade = false;

  // Nothing if there is no such table.
  static std::optional<Target> find(postgres::Connection& sql, const TableName& name);
  [[nodiscard]] bool needs_order(const Table& shape) const {
    return has_active_triggers || immediate_checks > (shape.key.empty() ? 0 : 1);
  }
  [[nodiscard]] std::string only() const { return (partitioned ? "" : "ONLY ") + name.sql(); }
};

// SQL for the destination's type that is the column's. One that it lacks, such as an enum, is text.
std::string source_type_here(postgres::Connection& sql, const Column& column);
// With the shape's columns and key, and nothing else.
void create_table(postgres::Connection& sql, const TableName& name, const Table& shape);
// False if none was missing.
bool add_missing_columns(postgres::Connection& sql, const Target& target, const Table& shape);
// Refuses a target that would lose or round something of the shape's rows. Throws StopError.
void require_fit(const Target& target, const Table& shape, bool may_add_columns);

// To write the table, or to create it if it is missing. Throws StopError.
void require_privileges(postgres::Connection& sql, const TableName& name,
                        const std::string& privileges);

}  // namespace tidemark::replica
