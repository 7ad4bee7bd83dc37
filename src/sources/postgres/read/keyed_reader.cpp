#include "sources/postgres/read/keyed_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/bad_bytes.h"
#include "core/packed_row.h"
#include "pgwire/copy_text.h"
#include "pgwire/key_match.h"
#include "pgwire/server_text.h"
#include "sources/postgres/catalog/catalog_look.h"
#include "sources/postgres/catalog/key_index.h"
#include "sources/postgres/catalog/layout_reader.h"
#include "sources/postgres/server.h"

namespace tidemark::postgres {

KeyedReader::KeyedReader(const Endpoint& endpoint, const SourceTable& table, std::stop_token stop)
    : sql_{endpoint, Connection::Mode::Sql, std::move(stop)},
      table_{table},
      shape_{table.scanned()} {
  sql_.query("SET default_transaction_read_only = on");
  sql_.give_way_on_locks();
  sql_.query("SET plan_cache_mode = force_generic_plan");
  ask_layout_ = prepare_layout_fingerprint(sql_, table.oid);
  layout_ = sql_.query(ask_layout_).front().text(0);
  // Any other plan would read the whole table for each piece.
  sql_.query(
      "SELECT set_config('enable_' || plan, 'off', false)"
      "  FROM unnest('{seqscan,bitmapscan,hashjoin,mergejoin}'::text[]) AS plan");

  std::vector<std::string> names(shape_.columns.size());
  std::ranges::transform(shape_.columns, names.begin(),
                         [](const Column& column) { return quote_identifier(column.name); });
  select_ = fmt::format("SELECT {} FROM {}{}", join(names), shape_.partitioned ? "" : "ONLY ",
                        shape_.name.sql());

  index_order_ = key_index_order(sql_, table);
  const auto match = key_match(
      sql_, shape_, "", [](std::size_t i) { return fmt::format("tidemark_keys.tidemark_{}", i); });
  if (!match) throw RetryError{fmt::format("the key of {} has changed", shape_.name.text())};
  key_condition_ = *match;
}

// Gives the server back any byte that it holds and that is no character.
std::string KeyedReader::literal_of(std::string_view text) const {
  if (!ServerText::needs_conversion_here(sql_.server_encoding())) return quote_literal(text);
  std::string escaped;
  for (const char c : quote_literal(text)) escaped.append(c == '\\' ? 2 : 1, c);
  return 'E' + escape_bad_bytes(std::move(escaped));
}

// The names may have gone to other columns before the layout was first read. From here on the
// transaction's lock holds them still.
void KeyedReader::require_same_columns() {
  if (shape_.oid == 0) return;
  std::vector<std::size_t> all(shape_.columns.size());
  std::iota(all.begin(), all.end(), 0);
  try {
    if (comes_from(sql_.query(select_ + " WHERE false"), shape_, all)) return;
  } catch (const SqlError& error) {
    if (error.sqlstate() != kUndefinedTable && error.sqlstate() != kUndefinedColumn) throw;
  }
  throw RetryError{fmt::format("{} has been altered", shape_.name.text())};
}

std::optional<KeyedReader::Reading> KeyedReader::in_snapshot(const std::function<void()>& read) {
  // A read takes all its locks before it gives a row.
  try {
    sql_.until_locks_are_free(
        [&] {
          sql_.query("BEGIN ISOLATION LEVEL REPEATABLE READ");
          require_same_columns();
          read();
        },
        kNoTimeout);
  } catch (const SqlError&) {
    sql_.query("ROLLBACK");
    if (sql_.query(ask_layout_).front().text(0) == layout_) throw;
    throw RetryError{fmt::format("{} has been altered", shape_.name.text())};
  }
  // pg_class is read as of the snapshot, and the function as of now.
  // A standby's snapshot does not list what is in progress, so nothing from its xmin on counts as
  // shown.
  const Result facts = sql_.query(
      fmt::format(
          "SELECT CASE WHEN pg_is_in_recovery() THEN format('%s:%1$s:', pg_snapshot_xmin(s))"
          "            ELSE s::text END, {},"
          "       EXISTS (SELECT FROM pg_class WHERE oid = ANY ($1::oid[])"
          "                  AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)),"
          "       to_regclass($2)::oid FROM pg_current_snapshot() AS s",
          kInsertedWalEnd),
      {table_.leaf_array(), shape_.name.sql()});
  const std::string layout = sql_.query(ask_layout_).front().text(0);
  sql_.query("COMMIT");
  // Rows would lack a new column, and those of a new partition would seem deleted.
  if (layout != layout_) throw RetryError{fmt::format("{} has been altered", shape_.name.text())};
  const auto snapshot = Visibility::parse(facts.front().text(0));
  if (!snapshot) throw_unexpected_reply();
  if (facts.front().text(3) != std::to_string(table_.oid))
    throw RetryError{fmt::format("{} has been replaced", shape_.name.text())};
  if (facts.front().flag(2)) return std::nullopt;
  return Reading{*snapshot, facts.front().lsn(1)};
}

std::optional<KeyedReader::Reading> KeyedReader::read_after(const std::string& key,
                                                            const std::string& condition,
                                                            std::size_t limit,
                                                            const OnRow& on_row) {
  if (!std::exchange(has_search_path_, true)) {
    if (!condition.empty()) sql_.query("RESET search_path");
    put_key_operators_on_path(sql_, table_);
  }
  const std::vector<Value> after = unpack(key);
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const std::size_t place : index_order_) {
    names.push_back(quote_identifier(shape_.columns[shape_.key[place]].name));
    if (place < after.size()) values.push_back(literal_of(after[place].text()));
  }
  std::vector<std::string> conditions{table_.published_rows()};
  if (!after.empty()) conditions.push_back(fmt::format("({}) > ({})", join(names), join(values)));
  // The line break ends any comment in the user's SQL.
  if (!condition.empty()) conditions.push_back(fmt::format("({}\n)", condition));
  return in_snapshot([&] {
    copy_from_source(sql_,
                     fmt::format("{} WHERE {} ORDER BY {} LIMIT {}", select_,
                                 join(conditions, " AND "), join(names), limit),
                     shape_.columns.size(), kNoTimeout, on_row);
  });
}

std::optional<KeyedReader::Reading> KeyedReader::read_keys(std::span<const std::string> keys,
                                                           const OnRow& on_row) {
  return in_snapshot([&] {
    sql_.query("SAVEPOINT keys");
    select_keys(keys, on_row);
  });
}

// Bad keys are found by a query of their own, so that no row is given twice.
void KeyedReader::select_keys(std::span<const std::string> keys, const OnRow& on_row) {
  if (keys.empty()) return;
  // In the text, since COPY takes no parameters.
  std::vector<std::string> columns = as_arrays(keys);
  for (std::size_t i = 0; i < columns.size(); ++i)
    columns[i] = fmt::format("unnest({}::text[]) AS tidemark_{}", quote_literal(columns[i]), i);
  const std::string rest = fmt::format(", (SELECT {}) AS tidemark_keys WHERE {} AND {}",
                                       join(columns), key_condition_, table_.published_rows());
  try {
    sql_.query(fmt::format("SELECT count(*) FROM ({}{}) AS found", select_, rest));
  } catch (const SqlError& error) {
    if (!error.sqlstate().starts_with("22") && !error.sqlstate().starts_with("23")) throw;
    sql_.query("ROLLBACK TO keys");
    if (keys.size() == 1) return;
    select_keys(keys.first(keys.size() / 2), on_row);
    select_keys(keys.subspan(keys.size() / 2), on_row);
    return;
  }
  copy_from_source(sql_, select_ + rest, shape_.columns.size(), kNoTimeout, on_row);
}

std::uint64_t KeyedReader::estimated_rows() {
  constexpr const char* kQuery =
      "SELECT coalesce(sum(greatest(reltuples, 0)::int8), 0)"
      "  FROM pg_class WHERE oid = ANY ($1::oid[])";
  return sql_.query(kQuery, {table_.leaf_array()}).front().number<std::uint64_t>(0);
}

}  // namespace tidemark::postgres
