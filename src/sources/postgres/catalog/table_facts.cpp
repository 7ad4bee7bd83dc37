#include "sources/postgres/catalog/table_facts.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "sources/postgres/catalog/layout_reader.h"
#include "sources/postgres/catalog/table_list.h"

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

}  // namespace

TableChangeCheck notice_changes(Connection& sql, const Config& config, const SourceSchema& schema) {
  std::vector<Oid> oids;
  for (const SourceTable& table : schema.tables) {
    if (!table.is_document()) oids.push_back(table.oid);
  }
  const bool may_add_tables =
      is_owned_by(schema.publication, config.source.slot) &&
      std::ranges::any_of(config.source.tables,
                          [](const TablePattern& pattern) { return !pattern.exact(); });
  const auto candidates = [&config, may_add_tables](Connection& connection) {
    return may_add_tables ? publishable_tables(connection, config.source.publication)
                          : std::vector<TableName>{};
  };
  const std::vector<TableName> listed = candidates(sql);
  std::vector<std::string> gone;
  gone.reserve(schema.gone.size());
  for (const auto& table : schema.gone)
    gone.push_back(quote_literal(table.first.shape->name.table));
  const auto fingerprint = [oids, gone](Connection& connection) {
    return layout_fingerprint(connection, oids) + namesakes(connection, gone);
  };
  return [&config, fingerprint, candidates, known = std::set(listed.begin(), listed.end()),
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
