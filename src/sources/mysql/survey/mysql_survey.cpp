#include "sources/mysql/survey/mysql_survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "core/text.h"
#include "sources/mysql/catalog/definitions.h"
#include "sources/mysql/read/live_reads.h"
#include "sources/mysql/read/table_snapshot.h"
#include "sources/mysql/stream/binlog_reader.h"

namespace tidemark::mysql {

const CatalogTable& MySqlSurvey::table_read_for(TableId table) const {
  return catalog.at(tables[tables[table].root.value_or(table)].shape->name);
}

const Document* MySqlSurvey::document(TableId table) const {
  const auto found =
      std::ranges::find(documents, table, [](const Document& one) { return one.shape->id; });
  return found == documents.end() ? nullptr : &*found;
}

bool MySqlSurvey::has_changed(Connection& sql) const {
  return std::ranges::any_of(list_tables(sql).tables,
                             [this](const TableName& name) {
                               return selection.needs(name) && !catalog.contains(name);
                             }) ||
         std::ranges::any_of(catalog,
                             [&](const auto& table) {
                               return read_definition(sql, table.first) != table.second.definition;
                             }) ||
         (bystanders.rests_on_catalog() &&
          !bystanders.still_holds_in(Bystanders::read(sql, catalog)));
}

std::vector<std::shared_ptr<const Table>> MySqlSurvey::past_shapes(
    const std::set<TableId>& followed) const {
  std::set<Oid> relations;
  for (const TableId table : followed) relations.insert(tables[table].shape->relation);
  std::vector<std::shared_ptr<const Table>> shapes;
  for (const KnownTable& table : recorded.ledger.tables | std::views::values) {
    if (!table.gone_at && !relations.contains(table.relation)) continue;
    const auto shape = std::make_shared<Table>();
    shape->name = table.name;
    shape->other_names = table.names;
    std::set<std::string> names;
    for (const KnownColumn& column : table.columns)
      names.insert(column.names.begin(), column.names.end());
    for (const auto& lost : table.lost_names) names.insert(lost.second.begin(), lost.second.end());
    for (const std::string& name : names) shape->columns.push_back({name});
    shapes.push_back(shape);
  }
  return shapes;
}

// The server writes a generated column's expression with each column's name in backquotes.
std::set<std::string> MySqlSurvey::inputs_of(const Table& table, const Column& column) const {
  std::set<std::string> names;
  for (const CatalogColumn& generated : table_read_for(table.id).columns) {
    if (generated.name != column.name || !generated.is_generated) continue;
    const std::string expression = ascii_lower(generated.source_of_values);
    for (const Column& other : table.columns) {
      if (expression.find(backquoted(ascii_lower(other.name))) != std::string::npos)
        names.insert(other.name);
    }
  }
  return names;
}

// A cursor is a key, and a key that has changed is drift.
bool MySqlSurvey::can_resume(TableId /*table*/, const std::string& cursor) const {
  return !cursor.empty();
}

bool MySqlSurvey::is_outdated(const std::stop_token& stop) const {
  Connection sql{source().endpoint, stop};
  return has_changed(sql);
}

Definitions MySqlSurvey::definitions(Definitions::Scope scope, const std::stop_token& stop) const {
  if (scope == Definitions::Scope::Partitions) return {};
  std::set<TableName> names;
  for (const SurveyedTable& table : tables) {
    if (!table.is_document() && !table.gone_at) names.insert(table.shape->name);
  }
  Connection sql{source().endpoint, stop};
  std::map<TableName, CatalogTable> followed = read_tables(sql, names);
  std::erase_if(followed, [&](const auto& table) { return !names.contains(table.first); });
  if (has_changed(sql)) throw RetryError{"the source's tables have changed"};
  return translate_definitions(sql, followed);
}

std::vector<std::string> MySqlSurvey::open_writers(const std::stop_token& stop) const try {
  std::vector<std::string> writers;
  for (const auto& row : Connection{source().endpoint, stop}.query(
           "SELECT trx_mysql_thread_id FROM information_schema.INNODB_TRX WHERE trx_rows_modified "
           "> 0"))
    writers.push_back(row[0] == "0"
                          ? "a prepared transaction is open"
                          : fmt::format("connection {} has written, and not committed", row[0]));
  return writers;
} catch (const ServerError& error) {
  if (!error.is_denial()) throw;
  const Problem lack = server.lack_of("PROCESS");
  throw StopError{lack.cause + ", and so cannot see open transactions", lack.fix};
}

std::unique_ptr<Snapshot> MySqlSurvey::snapshot(SnapshotRequest request) const {
  return make_snapshot(shared(), std::move(request));
}

std::unique_ptr<TableReader> MySqlSurvey::reader(TableId table, std::stop_token stop) const {
  return make_table_reader(shared(), table, std::move(stop));
}

std::unique_ptr<Lookups> MySqlSurvey::lookups(std::stop_token stop) const {
  return make_lookups(shared(), std::move(stop));
}

std::unique_ptr<RowDeleter> MySqlSurvey::deleter(const std::set<TableId>& outboxes,
                                                 std::stop_token stop) const {
  return make_row_deleter(shared(), outboxes, std::move(stop));
}

std::unique_ptr<TableAudit> MySqlSurvey::audit(TableId table, std::stop_token stop) const {
  return make_table_audit(shared(), table, std::move(stop));
}

std::unique_ptr<ChangeReader> MySqlSurvey::unread_changes(StreamRequest request) const {
  if (gap) throw GapError{*gap};
  return std::make_unique<BinlogReader>(
      BinlogReader::Setup{shared(), std::move(request), BinlogReader::Purpose::Verify});
}

}  // namespace tidemark::mysql
