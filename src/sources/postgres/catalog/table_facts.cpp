#include "sources/postgres/catalog/table_facts.h"

#include <algorithm>

#include "sources/postgres/catalog/layout_reader.h"
#include "sources/postgres/catalog/table_list.h"

namespace tidemark::postgres {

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
  return [&config, oids, candidates, known = std::set(listed.begin(), listed.end()),
          fingerprint = layout_fingerprint(sql, oids)](Connection& connection) {
    return layout_fingerprint(connection, oids) != fingerprint ||
           std::ranges::any_of(candidates(connection), [&](const TableName& name) {
             Table table;
             table.name = name;
             return !known.contains(name) && asks_for(config, table);
           });
  };
}

}  // namespace tidemark::postgres
