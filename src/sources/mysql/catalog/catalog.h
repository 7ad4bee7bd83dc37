#pragma once

#include <map>
#include <set>
#include <vector>

#include "sources/mysql/client/connection.h"
#include "sources/mysql/values/column_type.h"
#include "sources/ranges/ranged_snapshot.h"

namespace tidemark::mysql {

struct CatalogColumn {
  std::string name;
  // As COLUMN_TYPE has it.
  std::string declared;
  std::string charset;
  std::string collation;
  bool nullable = true;
  // Whatever else can give it values: its expression, or AUTO_INCREMENT.
  std::string source_of_values;

  // The fields below are not saved in the state.
  std::optional<std::string> default_value;
  bool has_computed_default = false;
  bool is_generated = false;
  bool is_set_on_update = false;

  [[nodiscard]] std::optional<ColumnType> type() const {
    return ColumnType::declared(declared, charset);
  }
  [[nodiscard]] bool counts_up() const { return source_of_values == "auto_increment"; }
};

struct CatalogIndex {
  std::string name;
  bool is_unique = false;
  // A B-tree on whole columns, and not on prefixes or expressions.
  bool is_plain = true;
  std::vector<std::string> columns;
};

struct ForeignKey {
  std::string name;
  std::vector<std::string> columns;
  TableName parent;
  std::vector<std::string> parent_columns;
  // CASCADE or SET NULL. Empty if it changes no rows.
  std::string on_delete;
  std::string on_update;
};

struct CatalogTable {
  TableName name;
  // What SHOW CREATE TABLE says, but for the next AUTO_INCREMENT. Empty if it may not be shown.
  std::string definition;
  std::uint64_t next_number = 1;
  std::vector<CatalogColumn> columns;
  std::vector<CatalogIndex> indexes;
  std::vector<ForeignKey> foreign_keys;
  std::vector<std::string> checks;
  bool is_transactional = false;
  bool is_versioned = false;

  // The primary key, or else the first unique index on columns that are never null.
  [[nodiscard]] std::vector<std::size_t> key() const;
};

struct TableList {
  std::set<TableName> tables;
  std::set<TableName> views;
};

bool is_system_database(std::string_view name);
// The tables and views that the account can see, in all but the server's own databases.
TableList list_tables(Connection& sql);
// Reads these tables, and their ancestors by foreign keys that change rows.
std::map<TableName, CatalogTable> read_tables(Connection& sql, const std::set<TableName>& names);
// See CatalogTable::definition. Empty too if the table has gone.
std::string read_definition(Connection& sql, const TableName& name);
// The server's estimates of rows and bytes, which may be a day old.
TableSize guess_size(Connection& sql, const TableName& name);

}  // namespace tidemark::mysql
