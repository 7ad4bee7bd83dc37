#include "sources/mysql/catalog/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "core/numbers.h"
#include "core/text.h"
#include "sources/mysql/sql/token_reader.h"

namespace tidemark::mysql {
namespace {

std::string shown_definition(Connection& sql, const TableName& name) try {
  return sql.query("SHOW CREATE TABLE " + backquoted(name)).at(0).at(1);
} catch (const ServerError& error) {
  if (!error.is_denial() && !error.is_about_unknown_name()) throw;
  return "";
}

// The table's options are on the line after its last column or key.
std::uint64_t take_next_number(std::string& definition) {
  constexpr std::string_view kOption = " AUTO_INCREMENT=";
  const std::size_t at = definition.find(kOption, definition.find("\n) "));
  if (at == std::string::npos) return 1;
  const std::size_t end = definition.find_first_not_of("0123456789", at + kOption.size());
  const auto number =
      parse_integer<std::uint64_t>(definition.substr(at, end - at).substr(kOption.size()));
  definition.erase(at, end - at);
  return number.value_or(1);
}

std::vector<std::string> take_names(TokenReader& in) {
  std::vector<std::string> names;
  for (const TokenReader& item : in.take_list()) names.push_back(item.peek().text);
  return names;
}

std::string action_on(const TokenReader& in, std::string_view event) {
  if (in.has({"on", event, "cascade"})) return "CASCADE";
  return in.has({"on", event, "set"}) ? "SET NULL" : "";
}

// MariaDB's information_schema hides constraints from an account that may only select.
void read_constraints(CatalogTable& table, bool is_mariadb) {
  const std::vector<Token> tokens = tokens_of(table.definition, {.is_mariadb = is_mariadb});
  TokenReader in{tokens};
  while (!in.empty() && !in.peek().is("(")) in.take();
  for (TokenReader item : in.take_list()) {
    if (!item.skip({"constraint"})) continue;
    ForeignKey key{item.take().text};
    if (!item.skip({"foreign", "key"})) {
      table.checks.push_back(key.name);
      continue;
    }
    key.columns = take_names(item);
    item.skip({"references"});
    key.parent = item.take_table(table.name.schema).value_or(TableName{});
    key.parent_columns = take_names(item);
    key.on_delete = action_on(item, "delete");
    key.on_update = action_on(item, "update");
    table.foreign_keys.push_back(std::move(key));
  }
  table.is_transactional = in.has({"engine", "=", "innodb"});
  table.is_versioned = in.has({"with", "system", "versioning"});
}

// MariaDB spells a default as SQL, and MySQL as its value.
void read_default(const std::string& spelled, bool is_mariadb, const std::string& extra,
                  CatalogColumn& column) {
  const std::vector<Token> tokens = is_mariadb ? tokens_of(spelled, {}) : std::vector<Token>{};
  if (is_mariadb && spelled == "NULL") return;
  const bool is_text = tokens.size() == 1 && tokens.front().kind == Token::Kind::Text;
  column.default_value = is_text ? tokens.front().text : spelled;
  column.has_computed_default = is_mariadb ? !is_text && spelled.find('(') != std::string::npos
                                           : extra.find("default_generated") != std::string::npos;
}

void read_columns(Connection& sql, const std::string& among,
                  std::map<TableName, CatalogTable>& tables) {
  for (const auto& row : sql.query("SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, "
                                   "CHARACTER_SET_NAME, COLLATION_NAME, IS_NULLABLE, EXTRA,"
                                   " GENERATION_EXPRESSION, COLUMN_DEFAULT IS NOT NULL, "
                                   "COLUMN_DEFAULT FROM information_schema.COLUMNS" +
                                   among + " ORDER BY ORDINAL_POSITION")) {
    const auto table = tables.find({row[0], row[1]});
    if (table == tables.end()) continue;
    const std::string extra = ascii_lower(row[7]);
    CatalogColumn column{
        row[2],
        row[3],
        row[4],
        row[5],
        row[6] == "YES",
        extra.find("auto_increment") == std::string::npos ? row[8] : "auto_increment"};
    column.is_generated = !row[8].empty();
    column.is_set_on_update = extra.find("on update") != std::string::npos;
    if (row[9] == "1") read_default(row[10], sql.is_mariadb(), extra, column);
    table->second.columns.push_back(std::move(column));
  }
}

void read_indexes(Connection& sql, const std::string& among,
                  std::map<TableName, CatalogTable>& tables) {
  for (const auto& row :
       sql.query("SELECT TABLE_SCHEMA, TABLE_NAME, INDEX_NAME, NON_UNIQUE, COLUMN_NAME, SUB_PART, "
                 "INDEX_TYPE"
                 " FROM information_schema.STATISTICS" +
                 among + " ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX")) {
    const auto table = tables.find({row[0], row[1]});
    if (table == tables.end()) continue;
    std::vector<CatalogIndex>& indexes = table->second.indexes;
    if (indexes.empty() || indexes.back().name != row[2])
      indexes.push_back({row[2], row[3] == "0"});
    indexes.back().columns.push_back(row[4]);
    indexes.back().is_plain &= !row[4].empty() && row[5].empty() && row[6] == "BTREE";
  }
}

// MariaDB's information_schema leaves out a table that is locked for too long, with only a warning.
// It also leaves out the columns of one that the account may see and not read.
void require_whole(Connection& sql, CatalogTable& table) try {
  const auto defines = [&](std::string_view line) {
    return table.definition.find(line) != std::string::npos;
  };
  const bool lacks_key =
      table.indexes.empty() && (defines("\n  PRIMARY KEY (") || defines("\n  UNIQUE KEY `"));
  if (table.definition.empty() || (!table.columns.empty() && !lacks_key)) return;
  sql.query(fmt::format("SELECT * FROM {} LIMIT 0", backquoted(table.name)));
  throw LockBusy{table.name.text() + " was being changed while its definition was read"};
} catch (const ServerError& error) {
  if (!error.is_denial() && !error.is_about_unknown_name()) throw;
  table.definition.clear();
}

}  // namespace

std::vector<std::size_t> CatalogTable::key() const {
  // A unique index that comes later must not take an earlier one's place.
  std::vector<std::size_t> first;
  std::size_t earliest = std::string::npos;
  for (const CatalogIndex& index : indexes) {
    std::vector<std::size_t> places;
    for (const std::string& part : index.columns) {
      const auto column = std::ranges::find(columns, part, &CatalogColumn::name);
      if (column != columns.end() && !column->nullable) places.push_back(column - columns.begin());
    }
    if (!index.is_unique || places.size() < index.columns.size()) continue;
    if (index.name == "PRIMARY") return places;
    const std::size_t at = definition.find("\n  UNIQUE KEY " + backquoted(index.name));
    if (index.is_plain && at < earliest) std::tie(first, earliest) = std::tie(places, at);
  }
  return first;
}

bool is_system_database(std::string_view name) {
  return name == "mysql" || name == "sys" || name == "information_schema" ||
         name == "performance_schema";
}

TableList list_tables(Connection& sql) {
  TableList list;
  for (const auto& row :
       sql.query("SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM information_schema.TABLES"
                 " WHERE TABLE_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', "
                 "'performance_schema')")) {
    if (row[2] == "BASE TABLE" || row[2] == "SYSTEM VERSIONED")
      list.tables.insert({row[0], row[1]});
    if (row[2] == "VIEW") list.views.insert({row[0], row[1]});
  }
  return list;
}

std::map<TableName, CatalogTable> read_tables(Connection& sql, const std::set<TableName>& names) {
  std::map<TableName, CatalogTable> tables;
  std::set<std::string> databases;
  for (std::deque<TableName> left{names.begin(), names.end()}; !left.empty(); left.pop_front()) {
    const auto [entry, is_new] = tables.try_emplace(left.front(), CatalogTable{left.front()});
    if (!is_new) continue;
    CatalogTable& table = entry->second;
    databases.insert(table.name.schema);
    table.definition = shown_definition(sql, table.name);
    table.next_number = take_next_number(table.definition);
    read_constraints(table, sql.is_mariadb());
    for (const ForeignKey& key : table.foreign_keys) {
      if (!key.on_delete.empty() || !key.on_update.empty()) left.push_back(key.parent);
    }
  }
  for (const std::string& database : databases) {
    const std::string among = " WHERE TABLE_SCHEMA = " + text_literal(database);
    read_columns(sql, among, tables);
    read_indexes(sql, among, tables);
  }
  for (CatalogTable& table : tables | std::views::values) require_whole(sql, table);
  return tables;
}

std::string read_definition(Connection& sql, const TableName& name) {
  std::string definition = shown_definition(sql, name);
  take_next_number(definition);
  return definition;
}

TableSize guess_size(Connection& sql, const TableName& name) {
  TableSize size;
  for (const auto& row :
       sql.query(fmt::format("SELECT TABLE_ROWS, DATA_LENGTH FROM information_schema.TABLES WHERE "
                             "TABLE_SCHEMA = {} AND TABLE_NAME = {}",
                             text_literal(name.schema), text_literal(name.table))))
    size = {parse_integer<std::uint64_t>(row[0]).value_or(0),
            parse_integer<std::uint64_t>(row[1]).value_or(0)};
  return size;
}

}  // namespace tidemark::mysql
