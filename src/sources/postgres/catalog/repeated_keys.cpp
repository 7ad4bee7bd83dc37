#include "sources/postgres/catalog/repeated_keys.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/packed_row.h"
#include "core/text.h"
#include "pgwire/key_match.h"
#include "sources/postgres/catalog/key_index.h"

namespace tidemark::postgres {
namespace {

constexpr std::size_t kKeysPerPage = 100'000;

// The bounds of each integer column. They spare the server a probe of every partition for each key,
// where keys are counted up.
std::string bounds_of_keys(const Table& shape, std::span<const std::string> keys) {
  std::string bounds;
  for (std::size_t place = 0; place < shape.key.size(); ++place) {
    const Column& column = shape.columns[shape.key[place]];
    const std::string& type = column.type->standard_name;
    if (type != "int2" && type != "int4" && type != "int8") continue;
    std::vector<std::int64_t> numbers;
    for (const std::string& key : keys) {
      if (const auto number = parse_integer<std::int64_t>(unpack(key)[place].text()))
        numbers.push_back(*number);
    }
    if (numbers.empty()) continue;
    const auto [least, most] = std::ranges::minmax(numbers);
    bounds += fmt::format(" AND {} BETWEEN {} AND {}", quote_identifier(column.name), least, most);
  }
  return bounds;
}

// The key may have been of another type when it was noted.
bool still_repeats(Connection& sql, const SourceTable& table,
                   const std::vector<std::string>& values) {
  std::string key;
  for (const std::string& value : values) pack(Value{value}, key);
  bool repeats = false;
  sql.query("SAVEPOINT suspect");
  try {
    const auto holders = find_key_holders(sql, table, {&key, 1});
    repeats = !holders.empty() && holders.begin()->second.are_several;
  } catch (const SqlError& error) {
    if (!error.sqlstate().starts_with("22") && !error.sqlstate().starts_with("23")) throw;
  }
  sql.query("ROLLBACK TO suspect");
  return repeats;
}

}  // namespace

bool key_decides_partition(Connection& sql, const Catalog& catalog, const CatalogTable& table) {
  // An expression has the number zero, and so no name.
  constexpr const char* kQuery =
      "SELECT DISTINCT attname FROM pg_partitioned_table"
      " CROSS JOIN unnest(partattrs::int2[]) AS k (number)"
      "  LEFT JOIN pg_attribute ON attrelid = partrelid AND attnum = number"
      " WHERE partrelid = ANY ($1::oid[])";
  std::size_t outside_key = 0;
  for (const ResultRow& row : sql.query(kQuery, {array_literal(catalog.tree(table.oid))})) {
    if (std::ranges::count(table.key_of_leaves, row.text(0)) == 0) ++outside_key;
  }
  return outside_key == 0;
}

KeyPage check_key_page(Connection& sql, const SourceTable& table,
                       const std::vector<std::string>& from) {
  constexpr int kFirstKeyField = 2;
  const Table& shape = *table.shape;
  const std::vector<std::size_t> order = key_index_order(sql, table);
  std::vector<std::string> names;
  std::vector<std::string> start;
  std::vector<std::string> conditions;
  std::vector<std::string> descending;
  for (const std::size_t place : order) {
    names.push_back(quote_identifier(shape.columns[shape.key[place]].name));
    conditions.push_back(names.back() + " IS DISTINCT FROM NULL");
    descending.push_back(fmt::format("{} DESC", kFirstKeyField + names.size()));
    if (!from.empty()) start.push_back(quote_literal(from[place]));
  }
  // A page starts with the last key of the one before, whose twin may not have fitted there.
  if (!from.empty()) conditions.push_back(fmt::format("({}) >= ({})", join(names), join(start)));
  const Result found = sql.query(fmt::format(
      "SELECT count(*) > 1, sum(count(*)) OVER () = {3}, {0}"
      "  FROM (SELECT {0} FROM {1} WHERE {2} ORDER BY {0} LIMIT {3}) AS page"
      " GROUP BY {0} ORDER BY 1 DESC, {4} LIMIT 1",
      join(names), shape.name.sql(), join(conditions, " AND "), kKeysPerPage, join(descending)));
  if (found.empty() || !(found.front().flag(0) || found.front().flag(1))) return {};
  KeyPage page{std::vector<std::string>(order.size()), found.front().flag(0)};
  int field = kFirstKeyField;
  for (const std::size_t place : order) page.key[place] = found.front().text(field++);
  return page;
}

std::map<std::size_t, KeyHolders> find_key_holders(Connection& sql, const SourceTable& table,
                                                   std::span<const std::string> keys) {
  const Table& shape = *table.shape;
  std::vector<std::string> arrays;
  std::vector<std::string> names;
  for (std::size_t place = 0; place < shape.key.size(); ++place) {
    arrays.push_back(fmt::format("${}::text[]", place + 1));
    names.push_back(fmt::format("tidemark_{}", place));
  }
  const auto match = key_match(sql, shape, "", [&](std::size_t place) { return names[place]; });
  if (!match) throw RetryError{fmt::format("the key of {} has changed", shape.name.text())};
  std::map<std::size_t, KeyHolders> holders;
  for (const ResultRow& row : sql.query(
           fmt::format("SELECT tidemark_place - 1, count(*) > 1, bool_or({})"
                       "  FROM {}, unnest({}) WITH ORDINALITY AS tidemark_keys ({}, tidemark_place)"
                       " WHERE {}{} GROUP BY tidemark_place",
                       table.published_rows(), shape.name.sql(), join(arrays), join(names), *match,
                       bounds_of_keys(shape, keys)),
           as_arrays(keys)))
    holders[row.number<std::size_t>(0)] = {row.flag(1), row.flag(2)};
  return holders;
}

bool shows_repeated_key(Connection& sql, const SourceTable& table,
                        const std::vector<std::string>& suspect) {
  return (suspect.size() == table.shape->key.size() && still_repeats(sql, table, suspect)) ||
         check_key_page(sql, table, {}).repeats;
}

}  // namespace tidemark::postgres
