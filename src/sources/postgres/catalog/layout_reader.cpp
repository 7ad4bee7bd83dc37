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
    "           AND a.attrelid IN (SELECT relid FROM pg_partition_ancestors(leaf.attrelid))))),"
    "       relnatts, attisdropped"
    "  FROM pg_attribute a LEFT JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = "
    "attrelid"
    " WHERE attrelid = ANY ($1::oid[]) AND attnum > 0";

constexpr const char* kLeavesQuery = R"(
  WITH RECURSIVE above (leaf, parent, attached_in, depth) AS (
    SELECT inhrelid, inhparent, xmin, 0 FROM pg_inherits WHERE inhrelid = ANY ($1::oid[])
    UNION ALL
    SELECT leaf, inhparent, i.xmin, depth + 1 FROM above JOIN pg_inherits i ON inhrelid = parent)
  SELECT c.oid, relfilenode, reltuples > 0, coalesce(own, '0'), coalesce(path, 0)
    FROM pg_class c LEFT JOIN (
      SELECT leaf, min(attached_in::text) FILTER (WHERE depth = 0),
             sum(attached_in::text::int8) FILTER (WHERE depth > 0) FROM above GROUP BY leaf
    ) AS attachments (leaf, own, path) ON leaf = c.oid
   WHERE c.oid = ANY ($1::oid[]))";

// ATTACH PARTITION writes every column's catalog row again, and no system column's. A TRUNCATE
// takes one command for each table's row of pg_class, and two for each index's.
constexpr const char* kCluesQuery = R"(
  WITH born (oid) AS NOT MATERIALIZED (
    SELECT attrelid FROM pg_attribute a JOIN pg_attribute own USING (attrelid)
     WHERE own.attnum = -1 AND a.attnum > 0 AND a.xmin = own.xmin AND a.cmin = own.cmin)
  SELECT c.oid, c.xmin, reltuples < 0, has_table_privilege(c.oid, 'SELECT'),
         NOT pg_is_in_recovery() AND current_setting('track_counts')::bool
           AND pg_stat_get_tuples_inserted(c.oid) = 0,
         EXISTS (SELECT FROM born WHERE born.oid = c.oid),
         i.cmin::text = '0',
         coalesce((SELECT up.xmin FROM pg_partition_ancestors(i.inhparent)
                     JOIN pg_inherits up ON up.inhrelid = relid
                    WHERE age(up.xmin) >= 0 AND NOT EXISTS (SELECT FROM born WHERE born.oid = relid)
                    ORDER BY age(up.xmin) LIMIT 1), '0'),
         max(greatest(c.cmin::text::int8, parts.last + 1)) OVER (PARTITION BY c.xmin::text),
         pg_is_in_recovery() OR NOT current_setting('track_counts')::bool
           OR pg_stat_get_tuples_updated(c.oid) > 0,
         coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)) > 0, false)
    FROM pg_class c LEFT JOIN pg_inherits i ON inhrelid = c.oid, LATERAL (
      SELECT max(part.cmin::text::int8) FROM pg_index JOIN pg_class part ON part.oid = indexrelid
       WHERE indrelid IN (c.oid, c.reltoastrelid) AND part.xmin = c.xmin) AS parts (last)
   WHERE c.oid = ANY ($1::oid[]))";

constexpr const char* kTypesQuery = R"(
  WITH RECURSIVE reach (top, type, is_plain) AS (
    SELECT top, top, true FROM unnest($1::oid[]) AS top
    UNION
    SELECT top, below, is_plain AND keeps_plain FROM reach JOIN pg_type t ON t.oid = type, LATERAL (
      VALUES (typbasetype, true), (typelem, true)
      UNION ALL SELECT atttypid, false FROM pg_attribute WHERE attrelid = typrelid
      UNION ALL SELECT rngsubtype, false FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
    ) AS inside (below, keeps_plain) WHERE below >= 16384)
  SELECT top, format_type(top, NULL), part, is_label AND is_plain, coalesce(version, 0)
    FROM reach JOIN pg_type t ON t.oid = type LEFT JOIN LATERAL (
      SELECT oid || ':' || xmin, true, 0 FROM pg_enum WHERE enumtypid = type
      UNION ALL SELECT concat_ws(':', attrelid, attnum, atttypid, attname), false, xmin::text::int8
        FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
    ) AS parts (part, is_label, version) ON true)";

// An id too old to compare counts as frozen. Without the right to look, rows are taken to be there.
void sample_rows(Connection& sql, const CatalogTable& leaf, bool readable,
                 std::uint64_t last_command, LayoutClues::Leaf& clue) {
  constexpr int kMostRows = 10'000;
  clue.oldest_row = clue.stored_in;
  if (!readable || !leaf.schema_usable || leaf.hides_rows) return;
  const Result row = sql.query(
      fmt::format("SELECT CASE WHEN age(id) < 0 THEN '2' ELSE id::text END, step, count(*) OVER (),"
                  "       bool_or(ctid = '(0,1)') OVER ()"
                  "  FROM (SELECT xmin, cmin::text::int8, ctid FROM ONLY {} LIMIT {})"
                  "    AS first (id, step)"
                  " ORDER BY age(id) < 0 DESC, age(id) DESC, step LIMIT 1",
                  leaf.name.sql(), kMostRows));
  clue.oldest_row.reset();
  if (row.empty()) return;
  clue.oldest_row = row.front().number<Xid>(0);
  clue.is_small = row.front().number<int>(2) < kMostRows;
  clue.may_be_updated = clue.may_be_updated || !row.front().flag(3);
  clue.was_filled_at_once =
      clue.oldest_row == clue.stored_in && row.front().number<std::uint64_t>(1) == last_command + 1;
}

LayoutClues::Leaf read_clues(Connection& sql, const Catalog& catalog, const ResultRow& row) {
  LayoutClues::Leaf clue{.may_be_updated = row.flag(9),
                         .has_toast_values = row.flag(10),
                         .stored_in = row.number<Xid>(1),
                         .uncounted = row.flag(2),
                         .was_never_written = row.flag(4),
                         .is_born_partition = row.flag(5),
                         .was_attached_first = row.flag(6),
                         .parent_attached_in = row.number<Xid>(7)};
  sample_rows(sql, catalog.at(row.oid(0)), row.flag(3), row.number<std::uint64_t>(8), clue);
  return clue;
}

// From a row of kAttributesQuery.
void add_attribute(const ResultRow& row, const Table& shape, LayoutReading& reading) {
  auto& [layout, clues] = reading;
  const auto column = shape.find(row.text(2));
  const int number = row.number<int>(1);
  layout.last_number = row.number<int>(7);
  if (row.flag(8)) clues.last_dropped = std::max(clues.last_dropped, number);
  if (!column) return;
  layout.columns[number] = {row.text(2), row.oid(3), row.number<Xid>(4)};
  if (std::ranges::count(shape.key, *column) > 0) layout.key.insert(number);
  for (std::size_t i = 0; i < shape.declared_key.size(); ++i) {
    if (shape.declared_key[i] == *column) layout.declared_key[i] = number;
  }
  if (!shape.columns[*column].nullable) layout.not_null.insert(number);
  if (row.flag(5)) clues.textual.insert(number);
  if (row.flag(6)) clues.defaulted.insert(number);
}

}  // namespace

std::vector<LayoutReading> read_layouts(Connection& sql, const Catalog& catalog,
                                        const std::vector<SourceTable>& tables,
                                        const std::map<Oid, TableLayout>& before) {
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
    add_attribute(row, shape, readings[shape.id]);
  }

  std::vector<Oid> changed;
  for (const ResultRow& row : sql.query(kLeavesQuery, {oids_of(leaves)})) {
    const Oid oid = row.oid(0);
    TableLayout& layout = readings[leaves.at(oid)->id].layout;
    layout.leaves[oid] = {row.oid(1), row.flag(2), row.number<Xid>(3),
                          row.number<std::uint64_t>(4)};
    const auto then = before.find(layout.oid);
    if (then != before.end() &&
        (!then->second.leaves.contains(oid) || then->second.leaves.at(oid).filenode != row.oid(1)))
      changed.push_back(oid);
  }
  if (changed.empty()) return readings;
  for (const ResultRow& row : sql.query(kCluesQuery, {array_literal(changed)}))
    readings[leaves.at(row.oid(0))->id].clues.leaves[row.oid(0)] = read_clues(sql, catalog, row);
  return readings;
}

std::map<Oid, TypeReading> read_types(Connection& sql, const std::set<Oid>& types) {
  constexpr Oid kFirstOfUsers = 16'384;
  const std::vector<Oid> asked{types.lower_bound(kFirstOfUsers), types.end()};
  std::map<Oid, TypeReading> readings;
  if (asked.empty()) return readings;
  for (const ResultRow& row : sql.query(kTypesQuery, {array_literal(asked)})) {
    TypeReading& type = readings[row.oid(0)];
    type.name = row.text(1);
    if (!row.is_null(2)) type.parts.insert(row.text(2));
    type.field_versions += row.number<std::uint64_t>(4);
    if (row.flag(3)) type.checked_labels.insert(row.text(2));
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
