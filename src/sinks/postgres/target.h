#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/schema.h"
#include "pgwire/connection.h"

namespace tidemark::replica {

// A table of the destination, as its catalog describes it.
struct Target {
  struct Field {
    // SQL, for the base type with no length: a cast to it never cuts a value short.
    std::string type;
    // With its length.
    std::string exact_type;
    // SQL for the type's own equality, which an extension may keep off the search path.
    std::string equals;
    // pg_type.typname of what is left once domains and arrays are taken off.
    std::string scalar;
    std::int32_t modifier = -1;
    bool is_array = false;
    bool is_built_in = false;
    // SQL for the scalar's type, if that is an enum.
    std::string enum_type;
    // SQL for the type's schema, if the role may not use it.
    std::string closed_schema;
    bool not_null = false;
    bool has_default = false;
    bool generated = false;
    // GENERATED ALWAYS AS IDENTITY, which no UPDATE may set.
    bool always_identity = false;
    int number = 0;
  };

  // A foreign key that refers to this table, and is enforced on this connection.
  struct ForeignKey {
    std::string name;
    TableName from;
    // The referring table, and those that it is a partition of.
    std::set<Oid> from_lineage;
    // As in pg_constraint.
    char on_delete = 'a';
    char on_update = 'a';
    bool deferrable = false;

    static bool changes_rows(char action) { return action != 'a' && action != 'r'; }
    [[nodiscard]] std::string drop_statement() const;
  };

  TableName name;
  Oid oid = 0;
  bool partitioned = false;
  // The tables that share rows with it: itself, its partitions, and those it is a partition of.
  std::vector<TableName> family;
  std::map<std::string, Field> fields;
  // The columns of the unique indexes that are immediate, not partial, and on no expression.
  std::vector<std::set<std::string>> unique_keys;
  // The columns of indexes that ON CONFLICT refuses: WITHOUT OVERLAPS, or deferrable.
  std::vector<std::set<std::string>> keys_without_arbiter;
  // By its columns, the statement that drops each unique key, unless it is on the leaves alone.
  std::map<std::set<std::string>, std::string> key_drops;
  // If it is partitioned and has no unique index of its own: its leaves' keys. Those that all of
  // them have are among its own.
  std::map<TableName, std::set<std::set<std::string>>> leaf_keys;
  // Unique indexes that are checked row by row.
  std::size_t immediate_checks = 0;
  // Has an immediate exclusion constraint, which includes a key WITHOUT OVERLAPS.
  bool has_immediate_exclusion = false;
  // Some trigger fires on this connection, counting those that enforce foreign keys.
  bool has_active_triggers = false;
  // Some trigger that fires is not a constraint's, and so may change a row.
  bool has_users_triggers = false;
  bool is_referenced = false;
  std::vector<ForeignKey> referrers;
  // A policy applies to this role.
  bool has_row_security = false;
  bool is_owned = false;

  // Nothing if there is no such table.
  static std::optional<Target> find(postgres::Connection& sql, const TableName& name);
  [[nodiscard]] bool needs_order(const Table& shape) const {
    return has_active_triggers || has_immediate_exclusion ||
           immediate_checks > (shape.key.empty() ? 0 : 1);
  }
  [[nodiscard]] std::string only() const { return (partitioned ? "" : "ONLY ") + name.sql(); }
  [[nodiscard]] bool has_rows(postgres::Connection& sql) const;
};

// SQL for the destination's type that is the column's. One that it lacks, such as an enum, is text.
std::string source_type_here(postgres::Connection& sql, const Column& column);
// Creates a table with the shape's columns and key, and nothing else.
void create_table(postgres::Connection& sql, const TableName& name, const Table& shape);
void create_schema_if_missing(postgres::Connection& sql, const std::string& schema);
// Runs the statements in a savepoint. If one is refused, all are undone and its error is returned.
std::optional<postgres::SqlError> try_statements(postgres::Connection& sql,
                                                 const std::vector<std::string>& statements);

std::set<std::string> names_of(const Table& shape, const std::vector<std::size_t>& columns);
// The columns' quoted names, separated by commas.
std::string quoted_names(const Table& shape, const std::vector<std::size_t>& columns);

}  // namespace tidemark::replica
