#include "sources/postgres/catalog/layout_reader.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark::postgres {
namespace {

// A plain table's new storage needs no look: TRUNCATE is in the stream, and an ALTER shows in its
// columns. A leaf's TRUNCATE does not.
constexpr const char* kFingerprintQuery =
    "WITH RECURSIVE tree (oid, is_below) AS (SELECT unnest($1::oid[]), false UNION ALL"
    "  SELECT inhrelid, true FROM pg_inherits JOIN tree ON inhparent = tree.oid)"
    "SELECT md5(string_agg(concat_ws(' ', oid, relname, relnamespace, relreplident, relpersistence,"
    "         CASE WHEN is_below THEN relfilenode END,"
    "         (SELECT min(xmin::text) FROM pg_inherits WHERE inhrelid = c.oid),"
    "         (SELECT sum(xmin::text::int8) FROM pg_attribute"
    "           WHERE attrelid = c.oid AND attnum > 0),"
    "         (SELECT sum(indexrelid::int8 * (1 + indisreplident::int)) FROM pg_index"
    "           WHERE indrelid = c.oid AND (indisprimary OR indisreplident))), ',' ORDER BY oid))"
    "  FROM tree JOIN pg_class c USING (oid) WHERE relispartition OR NOT is_below";

constexpr const char* kAttributesQuery =
    "SELECT attrelid, attnum, attname, atttypid, a.xmin, typcategory = 'S',"
    "       atthasmissing OR (relkind = 'p' AND (atthasdef OR EXISTS (SELECT FROM pg_attribute leaf"
    "         WHERE leaf.attrelid = ANY ($2::oid[]) AND leaf.attname = a.attname"
    "           AND leaf.atthasmissing"
    "           AND a.attrelid IN (SELECT relid FROM pg_partition_ancestors(leaf.attrelid)))))"
    "  FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = attrelid"
    " WHERE attrelid = ANY ($1::oid[]) AND attnum > 0";

constexpr const char* kLeavesQuery =
    "SELECT c.oid, relfilenode, reltuples > 0, reltuples < 0, c.xmin,"
    "       has_table_privilege(c.oid, 'SELECT'),"
    "       coalesce((SELECT min(xmin::text) FROM pg_inherits WHERE inhrelid = c.oid), '0')"
    "  FROM pg_class c WHERE c.oid = ANY ($1::oid[])";

// An id too old to compare counts as frozen. Without the right to look, rows are taken to be there.
std::optional<Xid> oldest_row(Connection& sql, const CatalogTable& leaf, bool readable,
                              Xid otherwise) {
  if (!readable || !leaf.schema_usable || leaf.hides_rows) return otherwise;
  const Result row =
      sql.query(fmt::format("SELECT CASE WHEN age(id) < 0 THEN '2' ELSE id::text END"
                            "  FROM (SELECT xmin AS id FROM ONLY {} LIMIT 1000) AS first"
                            " ORDER BY age(id) < 0 DESC, age(id) DESC LIMIT 1",
                            leaf.name.sql()));
  return row.empty() ? std::nullopt : std::optional{row.front().number<Xid>(0)};
}

}  // namespace

std::vector<LayoutReading> read_layouts(Connection& sql, const Catalog& catalog,
                                        const std::vector<SourceTable>& tables,
                                        const std::map<TableName, TableLayout>& before) {
  std::vector<LayoutReading> readings(tables.size());
  std::map<Oid, const Table*> roots;
  std::map<Oid, const Table*> leaves;
  for (const SourceTable& table : tables) {
    if (table.is_document()) continue;
    roots[table.oid] = table.shape.get();
    for (const SourceTable::Leaf& leaf : table.leaves) leaves[leaf.oid] = table.shape.get();
    readings[table.shape->id] = {
        {.oid = table.oid,
         .ancestors = table.shape->ancestors,
         .declared_key = std::vector<int>(table.shape->declared_key.size()),
         .logs_whole_rows = table.shape->logs_whole_rows,
         .predecessors = table.predecessors},
        {.partitioned = table.shape->partitioned}};
  }
  const auto oids_of = [](const std::map<Oid, const Table*>& all) {
    std::vector<Oid> oids(all.size());
    std::ranges::transform(all, oids.begin(), [](const auto& entry) { return entry.first; });
    return array_literal(oids);
  };

  for (const ResultRow& row : sql.query(kAttributesQuery, {oids_of(roots), oids_of(leaves)})) {
    const Table& shape = *roots.at(row.oid(0));
    const auto column = shape.find(row.text(2));
    if (!column) continue;
    auto& [layout, clues] = readings[shape.id];
    const int number = row.number<int>(1);
    layout.columns[number] = {row.text(2), row.oid(3), row.number<Xid>(4)};
    if (std::ranges::count(shape.key, *column) > 0) layout.key.insert(number);
    for (std::size_t i = 0; i < shape.declared_key.size(); ++i) {
      if (shape.declared_key[i] == *column) layout.declared_key[i] = number;
    }
    if (!shape.columns[*column].nullable) layout.not_null.insert(number);
    if (row.flag(5)) clues.textual.insert(number);
    if (row.flag(6)) clues.defaulted.insert(number);
  }

  for (const ResultRow& row : sql.query(kLeavesQuery, {oids_of(leaves)})) {
    const Oid oid = row.oid(0);
    const Table& shape = *leaves.at(oid);
    auto& [layout, clues] = readings[shape.id];
    layout.leaves[oid] = {row.oid(1), row.flag(2), row.number<Xid>(6)};
    const auto then = before.find(shape.name);
    if (then == before.end() || then->second.oid != layout.oid) continue;
    const bool is_new = !then->second.leaves.contains(oid);
    if (!is_new && then->second.leaves.at(oid).filenode == row.oid(1)) continue;
    const Xid stored_in = row.number<Xid>(4);
    const Xid attached_in = row.number<Xid>(6);
    clues.leaves[oid] = {
        oldest_row(sql, catalog.at(oid), row.flag(5), is_new ? attached_in : stored_in), stored_in,
        attached_in, row.flag(3)};
  }
  return readings;
}

std::string layout_fingerprint(Connection& sql, const std::vector<Oid>& tables) {
  return sql.query(kFingerprintQuery, {array_literal(tables)}).front().text(0);
}

std::string prepare_layout_fingerprint(Connection& sql, Oid table) {
  sql.query(fmt::format("PREPARE layout (oid[]) AS {}", kFingerprintQuery));
  return fmt::format("EXECUTE layout ('{{{}}}')", table);
}

}  // namespace tidemark::postgres
