#include "sources/postgres/catalog/key_index.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark::postgres {
namespace {

constexpr const char* kKeyOrderQuery =
    "SELECT attname FROM (SELECT * FROM pg_index"
    "         WHERE indrelid = $1 AND (indisreplident OR indisprimary)"
    "         ORDER BY indisreplident DESC LIMIT 1) AS i,"
    "       unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS k (number, place),"
    "       pg_attribute"
    " WHERE attrelid = $1 AND attnum = number ORDER BY place";

std::string indexed_oid(const SourceTable& table) {
  return std::to_string(table.keyed_leaf.value_or(table.oid));
}

}  // namespace

std::vector<std::size_t> key_index_order(Connection& sql, const SourceTable& table) {
  const Table& shape = table.scanned();
  std::vector<std::size_t> order;
  for (const ResultRow& row : sql.query(kKeyOrderQuery, {indexed_oid(table)})) {
    const auto place = std::ranges::find(shape.key, row.text(0),
                                         [&](std::size_t i) { return shape.columns[i].name; });
    if (place != shape.key.end())
      order.push_back(static_cast<std::size_t>(place - shape.key.begin()));
  }
  if (order.size() != shape.key.size() || order.empty())
    throw RetryError{fmt::format("the key of {} has changed", shape.name.text())};
  return order;
}

void put_key_operators_on_path(Connection& sql, const SourceTable& table) {
  sql.query(
      "SELECT set_config('search_path', concat_ws(',',"
      "       nullif(nullif(current_setting('search_path'), ''), '\"\"'),"
      "       string_agg(DISTINCT opcnamespace::regnamespace::text, ',')), false)"
      "  FROM pg_index JOIN pg_opclass c ON c.oid = ANY (indclass)"
      " WHERE indrelid = $1 AND (indisprimary OR indisreplident)",
      {indexed_oid(table)});
}

}  // namespace tidemark::postgres
