#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/schema.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

struct CatalogColumn {
  int number = 0;
  std::string name;
  Oid type = 0;
  std::int32_t type_modifier = -1;
  // pg_attribute.attgenerated, or zero.
  char generated = 0;
  bool in_primary_key = false;
  bool in_identity_index = false;
  bool readable = false;
  bool nullable = true;
  std::optional<std::string> default_sql;
  // Its place in Table::declared_key, counted from 1, or zero.
  std::size_t declared_key_place = 0;
  // The numbers of the columns that it is generated from.
  std::set<int> inputs;

  friend bool operator==(const CatalogColumn&, const CatalogColumn&) = default;
};

struct CatalogTable {
  Oid oid = 0;
  TableName name;
  // pg_class.relkind and relreplident.
  char kind = 'r';
  char replica_identity = 'd';
  bool logged = true;
  // The parent's OID, or zero unless the table is a partition.
  Oid parent = 0;
  std::vector<Oid> partitions;
  bool has_inheritance_children = false;
  bool owned = false;
  bool schema_usable = false;
  bool hides_rows = false;
  Oid owner = 0;
  // The transaction that last gave the table its name or its owner. Other DDL leaves the table's
  // row in pg_type alone.
  std::uint32_t named_in = 0;

  // Filled by Catalog::read_columns.
  std::vector<CatalogColumn> columns;
  bool deferrable_primary_key = false;
  // For a partitioned table with no key of its own: the one that every leaf has, unless they all
  // log whole rows. Nothing makes it unique across them.
  std::vector<std::string> key_of_leaves;

  [[nodiscard]] bool partitioned() const { return kind == 'p'; }
  [[nodiscard]] bool identity_full() const { return replica_identity == 'f'; }
  [[nodiscard]] bool streamable() const { return logged && (kind == 'r' || partitioned()); }
  // The columns that an update or delete logs of the old row.
  [[nodiscard]] std::vector<std::string> identity_columns() const;
  // The columns that tell rows apart after every single change. A deferrable key does not.
  [[nodiscard]] std::vector<std::string> key_columns() const;
  // Fills in what the stream does not say of a shape: nullability, defaults and the declared key.
  void add_constraints(Table& shape) const;

  friend bool operator==(const CatalogTable&, const CatalogTable&) = default;
};

// The database's own tables and views, as one connection sees them.
class Catalog {
 public:
  explicit Catalog(Connection& sql);
  // Only the partition tree that `oid` belongs to. Empty if there is no such table.
  Catalog(Connection& sql, Oid oid);

  // Reads the columns of these tables and all their partitions.
  void read_columns(Connection& sql, const std::vector<Oid>& tables);

  [[nodiscard]] int server_version() const { return server_version_; }
  [[nodiscard]] const std::map<Oid, CatalogTable>& tables() const { return tables_; }
  [[nodiscard]] const CatalogTable& at(Oid oid) const { return tables_.at(oid); }
  [[nodiscard]] const CatalogTable* find(Oid oid) const;
  // The table and everything below it.
  [[nodiscard]] std::vector<Oid> tree(Oid oid) const;
  // The logged tables that store its rows: itself, unless it is partitioned.
  [[nodiscard]] std::vector<Oid> leaves(Oid oid) const;
  // The table and everything above it, nearest first.
  [[nodiscard]] std::vector<Oid> lineage(Oid oid) const;

 private:
  void add_tables(const Result& rows);
  void adopt_key_of_leaves(CatalogTable& table) const;

  int server_version_;
  std::map<Oid, CatalogTable> tables_;
};

// Parses attribute numbers as the catalog lists them, separated by spaces.
std::set<int> numbers_in(std::string_view list);

}  // namespace tidemark::postgres
