#include "sinks/postgres/stale_rows.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/packed_row.h"
#include "core/text.h"

namespace tidemark::replica {
namespace {

constexpr const char* kUniqueIndexesQuery = R"(
  SELECT DISTINCT parts, coalesce(pg_get_expr(indpred, indrelid), 'true') FROM pg_index, LATERAL (
    SELECT string_agg(pg_get_indexdef(indexrelid, place, false), ', ' ORDER BY place)
      FROM generate_series(1, indnkeyatts) AS place) AS expressions (parts)
   WHERE indisunique AND (indrelid = $1 OR indrelid IN (SELECT relid FROM pg_partition_tree($1::oid))))";

}  // namespace

StaleRows::StaleRows(postgres::Connection& sql, const Statements& table, SourceRows& source)
    : sql_{sql}, table_{table}, source_{source} {
  for (const postgres::ResultRow& row :
       sql.query(kUniqueIndexesQuery, {std::to_string(table.target().oid)}))
    indexes_.emplace_back(row.text(0), row.text(1));
}

std::string StaleRows::entries(std::size_t index, const std::string& from) const {
  const auto& [parts, condition] = indexes_[index];
  return fmt::format("SELECT {0} FROM {1} AS t WHERE {2} AND num_nulls({0}) = 0", parts, from,
                     condition);
}

std::string StaleRows::as_relation(Row row) const {
  std::vector<std::string> values;
  values.reserve(row.size());
  for (std::size_t i = 0; i < row.size(); ++i) {
    values.push_back(fmt::format(
        "{}::{} AS {}", row[i].has_text() ? postgres::quote_literal(row[i].text()) : "NULL",
        table_.field(i).exact_type, quote_identifier(table_.shape().columns[i].name)));
  }
  return fmt::format("(SELECT {})", join(values));
}

std::vector<std::string> StaleRows::holders_of(Row row) {
  const Table& shape = table_.shape();
  std::set<std::string> holders;
  for (std::size_t i = 0; i < indexes_.size(); ++i) {
    const postgres::Result found =
        sql_.query(fmt::format("WITH refused AS MATERIALIZED ({}) SELECT {} FROM {} AS t WHERE {} "
                               "AND ({}) IN (TABLE refused)",
                               entries(i, as_relation(row)), quoted_names(shape, shape.key),
                               table_.target().only(), indexes_[i].second, indexes_[i].first));
    for (const postgres::ResultRow& holder : found) {
      std::vector<Value> key;
      holder.values(key);
      std::vector<Value> keyed(shape.columns.size());
      for (std::size_t part = 0; part < key.size(); ++part) keyed[shape.key[part]] = key[part];
      if (pack(keyed, shape.key) != pack(row, shape.key)) holders.insert(pack(keyed));
    }
  }
  return {holders.begin(), holders.end()};
}

bool StaleRows::clash(Row a, Row b) {
  for (std::size_t i = 0; i < indexes_.size(); ++i) {
    if (!sql_.query(entries(i, as_relation(a)) + " INTERSECT " + entries(i, as_relation(b)))
             .empty())
      return true;
  }
  return false;
}

// The source's present rows may be ahead of the stream, so they are only looked at, and never
// written.
std::optional<StaleRows::Remedy> StaleRows::remedy_for(Row row) {
  const Table& shape = table_.shape();
  const std::string refused = pack(row);
  Remedy remedy{holders_of(unpack(refused))};
  if (remedy.rows.empty()) return std::nullopt;
  std::vector<std::string> clashing;
  for (const std::string& holder : remedy.rows) {
    const std::optional<Row> now = source_.look_up(shape, unpack(holder));
    if (now && clash(*now, unpack(refused))) clashing.push_back(pack(*now));
  }
  if (clashing.empty()) return remedy;
  const std::optional<Row> now = source_.look_up(shape, unpack(refused));
  if (now && std::ranges::any_of(
                 clashing, [&](const std::string& other) { return clash(unpack(other), *now); }))
    return std::nullopt;
  return Remedy{{refused}, true};
}

}  // namespace tidemark::replica
