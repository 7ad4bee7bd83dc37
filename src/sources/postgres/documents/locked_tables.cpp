#include "sources/postgres/documents/locked_tables.h"

#include <algorithm>
#include <map>

#include "core/schema.h"

namespace tidemark::postgres {
namespace {

// The connection's count of scans for each table and index that has any. A count can hold scans of
// earlier transactions, but is reset only between transactions.
constexpr const char* kScanCounts = R"(
  SELECT coalesce(pg_catalog.array_agg(pg_catalog.concat(oid, ':', scans)), '{}')
    FROM pg_catalog.pg_class, pg_catalog.pg_stat_get_xact_numscans(oid) AS scans
   WHERE oid >= 16384 AND scans > 0)";

// For each table that is locked, or has been scanned since the counts in $1, itself and then those
// above it.
constexpr const char* kLockedLineages = R"(
  WITH used (relation) AS (
    SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid()
    UNION
    SELECT coalesce(indrelid, oid)
      FROM pg_catalog.pg_class LEFT JOIN pg_catalog.pg_index ON indexrelid = oid,
           pg_catalog.pg_stat_get_xact_numscans(oid) AS scans
     WHERE $1::text <> '' AND oid >= 16384 AND scans > 0
       AND pg_catalog.concat(oid, ':', scans) <> ALL (nullif($1, '')::text[]))
  SELECT c.oid, nspname, above.relname
    FROM used JOIN pg_catalog.pg_class c ON c.oid = relation
    LEFT JOIN LATERAL pg_catalog.pg_partition_ancestors(c.oid) WITH ORDINALITY AS line (id, place)
      ON true
    JOIN pg_catalog.pg_class above ON above.oid = coalesce(line.id::oid, c.oid)
    JOIN pg_catalog.pg_namespace n ON n.oid = above.relnamespace
   WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'm', 'f')
   ORDER BY place)";

}  // namespace

std::string scan_counts(Connection& sql) { return sql.query(kScanCounts).front().text(0); }

std::vector<TableName> unlisted_locked_tables(Connection& sql, const DocumentConfig& config,
                                              const std::string& scans_before) {
  std::map<Oid, std::vector<TableName>> lineages;
  for (const ResultRow& row : sql.query(kLockedLineages, {scans_before}))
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
