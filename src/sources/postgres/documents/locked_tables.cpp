#include "sources/postgres/documents/locked_tables.h"

#include <algorithm>
#include <map>

#include "core/schema.h"

namespace tidemark::postgres {
namespace {

// For each table, itself and then those above it.
constexpr const char* kLockedLineages = R"(
  SELECT c.oid, nspname, above.relname
    FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class c ON c.oid = relation
    LEFT JOIN LATERAL pg_catalog.pg_partition_ancestors(c.oid) WITH ORDINALITY AS line (id, place)
      ON true
    JOIN pg_catalog.pg_class above ON above.oid = coalesce(line.id::oid, c.oid)
    JOIN pg_catalog.pg_namespace n ON n.oid = above.relnamespace
   WHERE pid = pg_catalog.pg_backend_pid() AND c.oid >= 16384 AND c.relkind IN ('r', 'p', 'm', 'f')
   ORDER BY place)";

}  // namespace

std::vector<TableName> unlisted_locked_tables(Connection& sql, const DocumentConfig& config) {
  std::map<Oid, std::vector<TableName>> lineages;
  for (const ResultRow& row : sql.query(kLockedLineages))
    lineages[row.oid(0)].push_back({row.text(1), row.text(2)});
  const auto is_listed = [&](const TableName& name) {
    return name == config.root || std::ranges::count(config.links, name, &DocumentLink::table) > 0;
  };
  std::vector<TableName> unlisted;
  for (const auto& [oid, lineage] : lineages) {
    if (std::ranges::none_of(lineage, is_listed)) unlisted.push_back(lineage.back());
  }
  std::ranges::sort(unlisted);
  return unlisted;
}

}  // namespace tidemark::postgres
