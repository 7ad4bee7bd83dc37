#include "sources/postgres/transactions.h"

#include <fmt/core.h>

#include "core/text.h"
#include "os/wait.h"
#include "sources/postgres/catalog/source_table.h"
#include "sources/postgres/server.h"

namespace tidemark::postgres {
namespace {

// Widens a 32-bit id `xid` to the 64-bit one nearest to the present.
constexpr std::string_view kWidenedXid =
    "(SELECT (now + ((xid - now + 2147483648) & 4294967295) - 2147483648)::text::xid8"
    "   FROM (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int8 AS now) AS n)";

// A lock is let go only after its transaction has become visible. A prepared one has no pid.
constexpr const char* kWritersQuery =
    "SELECT DISTINCT virtualtransaction FROM pg_locks"
    " WHERE granted AND ($3::text[] = '{}' OR virtualtransaction = ANY ($3)) AND"
    " ((relation = ANY ($1::oid[]) AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND"
    "   database = (SELECT oid FROM pg_database WHERE datname = current_database())) OR"
    "  ($2 AND locktype = 'transactionid' AND mode = 'ExclusiveLock' AND"
    "   coalesce(pid, 0) NOT IN"
    "     (SELECT pid FROM pg_stat_activity WHERE datname <> current_database()) AND"
    "   transactionid NOT IN"
    "     (SELECT transaction FROM pg_prepared_xacts WHERE database <> current_database())))";

// Waits on a standby, which does not see the primary's locks. age() counts up to the next xid.
bool wait_out_the_primary(Connection& sql, const std::function<bool(std::size_t)>& go_on,
                          const std::stop_token& stop) {
  constexpr const char* kNextXid =
      "SELECT x::text::int8 + age(x::xid) FROM pg_snapshot_xmax(pg_current_snapshot()) AS x";
  constexpr const char* kAnyOlder = "SELECT pg_snapshot_xmin(pg_current_snapshot()) < $1::xid8";
  const std::string next = sql.query(kNextXid).front().text(0);
  while (sql.query(kAnyOlder, {next}).front().flag(0)) {
    if (!go_on(1)) return false;
    sleep_or_cancel(std::chrono::milliseconds{20}, stop);
  }
  return true;
}

}  // namespace

bool any_rolled_back(Connection& sql, const std::vector<Xid>& xids) {
  const std::string query = fmt::format(
      "SELECT FROM unnest($1::int8[]) AS xid"
      " WHERE coalesce(pg_xact_status({}), 'aborted') = 'aborted' LIMIT 1",
      kWidenedXid);
  return !sql.query(query, {array_literal(xids)}).empty();
}

bool all_visible(Connection& sql, const std::vector<Xid>& xids) {
  const std::string query = fmt::format(
      "SELECT FROM unnest($1::int8[]) AS xid"
      " WHERE NOT pg_visible_in_snapshot({}, pg_current_snapshot()) LIMIT 1",
      kWidenedXid);
  return xids.empty() || sql.query(query, {array_literal(xids)}).empty();
}

void wait_until_visible(Connection& sql, const std::vector<Xid>& xids,
                        const std::stop_token& stop) {
  while (!all_visible(sql, xids)) sleep_or_cancel(std::chrono::milliseconds{10}, stop);
}

void wait_until_snapshot_visible(Connection& sql, const std::string& snapshot,
                                 const std::stop_token& stop) {
  constexpr const char* kQuery =
      "SELECT FROM pg_current_snapshot() AS now, LATERAL (SELECT pg_snapshot_xip(now) UNION ALL"
      "  SELECT generate_series(pg_snapshot_xmax(now)::text::int8,"
      "                         pg_snapshot_xmax($1)::text::int8 - 1)::text::xid8) AS unseen (xid)"
      " WHERE pg_visible_in_snapshot(xid, $1) AND pg_xact_status(xid) <> 'aborted' LIMIT 1";
  while (!sql.query(kQuery, {snapshot}).empty()) {
    sleep_or_cancel(std::chrono::milliseconds{10}, stop);
  }
}

bool wait_out_writers(Connection& sql, const SourceTable& table, bool anywhere,
                      const std::function<bool(std::size_t)>& go_on, const std::stop_token& stop) {
  // A standby shows every commit before it streams it.
  if (is_standby(sql)) return !anywhere || wait_out_the_primary(sql, go_on, stop);
  for (std::vector<std::string> left;;) {
    const Result writers = sql.query(kWritersQuery, {table.leaf_array(), anywhere ? "t" : "f",
                                                     fmt::format("{{{}}}", join(left, ","))});
    left.clear();
    for (const ResultRow& row : writers) left.push_back(row.text(0));
    if (left.empty()) return true;
    if (!go_on(left.size())) return false;
    sleep_or_cancel(std::chrono::milliseconds{20}, stop);
  }
}

}  // namespace tidemark::postgres
