#include "sources/postgres/catalog/table_facts.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "sources/postgres/catalog/layout_reader.h"
#include "sources/postgres/catalog/table_list.h"
#include "sources/postgres/catalog/unfollowed.h"
#include "sources/postgres/documents/used_code.h"

namespace tidemark::postgres {
namespace {

// The OIDs of whatever has one of these names, which are SQL literals, in any schema.
std::string namesakes(Connection& sql, const std::vector<std::string>& names) {
  if (names.empty()) return "";
  return sql
      .query(fmt::format("SELECT array_agg(oid ORDER BY oid) FROM pg_class WHERE relname IN ({})",
                         join(names)))
      .front()
      .text(0);
}

std::string code_fingerprint(Connection& sql, const std::string& queries) {
  if (queries.empty()) return "";
  const UsedCode code = find_used_code(sql, queries);
  return code.digest + code.versions;
}

// Of the tables that a glob may match. A partition is noticed through its root.
std::set<TableName> table_names(Connection& sql) {
  std::set<TableName> names;
  for (const ResultRow& row : sql.query(
           "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
           " WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence <> 't'"
           "   AND NOT relispartition"))
    names.insert({row.text(0), row.text(1)});
  return names;
}

}  // namespace

TableChangeCheck notice_changes(Connection& sql, const Config& config, const SourceSchema& schema) {
  std::vector<Oid> oids;
  std::set<Oid> types;
  for (const SourceTable& table : schema.tables) {
    if (table.is_document()) continue;
    oids.push_back(table.oid);
    for (const CatalogColumn& column : schema.catalog.at(table.oid).columns)
      types.insert(column.type);
  }
  std::vector<Oid> unfollowed;
  for (const Oid oid : schema.unfollowed)
    std::ranges::copy(schema.catalog.tree(oid), std::back_inserter(unfollowed));
  std::vector<std::string> gone;
  gone.reserve(schema.gone.size());
  for (const auto& table : schema.gone)
    gone.push_back(quote_literal(table.first.shape->name.table));
  std::string queries;
  for (const DocumentConfig& document : config.documents) queries += document.query + "\n;";
  const auto fingerprint = [oids, types, unfollowed, gone, queries](Connection& connection) {
    return std::pair{layout_fingerprint(connection, oids) + namesakes(connection, gone) +
                         obstacles_fingerprint(connection, unfollowed) +
                         code_fingerprint(connection, queries),
                     read_types(connection, types)};
  };
  const bool has_glob = std::ranges::any_of(
      config.source.tables, [](const TablePattern& pattern) { return !pattern.exact(); });
  const auto candidates = [has_glob](Connection& connection) {
    return has_glob ? table_names(connection) : std::set<TableName>{};
  };
  return [&config, fingerprint, candidates, known = candidates(sql),
          before = fingerprint(sql)](Connection& connection) {
    return fingerprint(connection) != before ||
           std::ranges::any_of(candidates(connection), [&](const TableName& name) {
             Table table;
             table.name = name;
             return !known.contains(name) && asks_for(config, table);
           });
  };
}

}  // namespace tidemark::postgres
