#include "sources/postgres/read/quiet_snapshot.h"

#include <fmt/core.h>

#include <utility>

#include "os/log.h"
#include "os/wait.h"
#include "sources/postgres/wal_reading.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

// Unless some transaction has stayed open for this long, a slot is soon made.
constexpr Duration kLongTransaction = 500ms;

constexpr const char* kIsWritten =
    "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = ANY ($1::oid[])"
    "   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    "   AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock',"
    "                    'SIReadLock'))";

// Each open writer holds the lock on its own id, and a standby does not show the primary's. One
// that is older than the publication's options or schemas may be decoded as they were before.
bool has_only_harmless_writers(Connection& sql, Oid publication) {
  const char* const schemas =
      sql.server_version() >= 150000
          ? "UNION ALL SELECT xmin FROM pg_publication_namespace WHERE pnpubid = $1"
          : "";
  const std::string query = fmt::format(
      "SELECT coalesce(NOT pg_is_in_recovery() AND max(age(transactionid)) < min(age(p.id)), false)"
      "  FROM pg_locks, (SELECT xmin AS id FROM pg_publication WHERE oid = $1 {}) AS p"
      " WHERE locktype = 'transactionid'",
      schemas);
  return sql.query(query, {std::to_string(publication)}).front().flag(0);
}

// A commit can be visible before it is flushed, and a crash would undo it.
void wait_until_flushed(Connection& sql, Lsn point, const std::stop_token& stop) {
  reachable_position(sql, point);
  while (flushed_wal_end(sql) < point) sleep_or_cancel(20ms, stop);
}

// Leaves `exporter` in the snapshot's transaction if it succeeds.
std::optional<SlotStart> try_export(Connection& exporter, Connection& sql,
                                    const std::string& tables) {
  exporter.query("BEGIN ISOLATION LEVEL REPEATABLE READ");
  const Result taken = exporter.query("SELECT pg_export_snapshot(), pg_current_snapshot()");
  const Lsn point = sql.query(fmt::format("SELECT {}", kInsertedWalEnd)).front().lsn(0);
  if (!sql.query(kIsWritten, {tables}).front().flag(0) &&
      sql.query("SELECT pg_current_snapshot()").front().text(0) == taken.front().text(1))
    return SlotStart{point, taken.front().text(0)};
  exporter.query("ROLLBACK");
  return std::nullopt;
}

}  // namespace

std::shared_ptr<const ExportedSnapshot> try_quiet_snapshot(const PostgresSurvey& survey,
                                                           const std::vector<Oid>& tables,
                                                           Connection& sql,
                                                           const std::function<void(Lsn)>& on_wait,
                                                           const std::stop_token& stop) {
  if (!has_only_harmless_writers(sql, survey.schema().publication.oid)) return nullptr;
  Connection exporter{survey.endpoint(), Connection::Mode::Sql, stop};
  for (Connection* const connection : {&sql, &exporter}) {
    if (database_id(*connection).started_at != survey.id.started_at) return nullptr;
  }
  for (std::string oldest; has_only_harmless_writers(sql, survey.schema().publication.oid);) {
    const std::string now =
        sql.query("SELECT pg_snapshot_xmin(pg_current_snapshot())").front().text(0);
    const std::string before = std::exchange(oldest, now);
    if (!before.empty() && before != now) break;
    for (const Instant end = Clock::now() + kLongTransaction; Clock::now() < end;) {
      if (const auto start = try_export(exporter, sql, array_literal(tables))) {
        wait_until_flushed(sql, start->point, stop);
        return std::make_shared<ExportedSnapshot>(std::move(exporter), *start, 0);
      }
      on_wait(flushed_wal_end(sql));
      sleep_or_cancel(20ms, stop);
    }
    if (!before.empty())
      log::warn_once(
          "a load is waiting for a moment in which no transaction writes its tables, or for the "
          "oldest open one to end");
  }
  return nullptr;
}

}  // namespace tidemark::postgres
