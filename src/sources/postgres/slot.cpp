#include "sources/postgres/slot.h"

#include <thread>

#include "os/log.h"
#include "os/wait.h"
#include "sources/postgres/server.h"

namespace tidemark::postgres {
namespace {

constexpr std::string_view kReservation = "hashtextextended('tidemark slot ' || $1, 0)";

// As SQL, for a row of pg_replication_slots that is named $1.
std::string reserver() {
  return fmt::format(
      "(SELECT min(pid) FROM pg_locks l WHERE locktype = 'advisory' AND granted AND objsubid = 1 "
      "AND l.database = datoid AND (classid::int8 << 32 | objid::int8) = {})",
      kReservation);
}

void explain_wait(Connection& sql) {
  if (is_standby(sql)) {
    log::info(
        "making a slot on a standby waits for the primary; to hurry it, run there: SELECT "
        "pg_log_standby_snapshot();");
    return;
  }

  const Result writers = sql.query(
      "SELECT string_agg(pid::text, ', ') FROM pg_stat_activity WHERE backend_xid IS NOT NULL");
  log::info("making a slot waits for open transactions to end; their process ids are: {}",
            writers.front().text(0));
}

// A slot's point is a record that is written after the transactions that it waits for have ended.
void watch_creation(Connection& sql, int pid, const SlotRequest& request,
                    const std::stop_token& done) {
  using namespace std::chrono_literals;
  std::optional<Instant> explain_at = Clock::now() + 5s;
  while (sleep_unless_stopped(100ms, done)) {
    if (explain_at && Clock::now() >= *explain_at) {
      explain_wait(sql);
      explain_at.reset();
    }
    if (!request.on_wait) continue;
    const Lsn flushed = flushed_wal_end(sql);
    if (!sql.query("SELECT FROM pg_stat_activity WHERE pid = $1 AND wait_event = 'transactionid'"
                   " AND cardinality(pg_blocking_pids(pid)) > 0 AND NOT pg_is_in_recovery()",
                   {std::to_string(pid)})
             .empty())
      request.on_wait(flushed);
  }
}

std::string create_command(const SlotRequest& request, int server_version) {
  const std::string head =
      fmt::format("CREATE_REPLICATION_SLOT {} {}LOGICAL pgoutput ", quote_identifier(request.name),
                  request.temporary ? "TEMPORARY " : "");
  if (server_version < 150000) {
    return head + (request.export_snapshot ? "EXPORT_SNAPSHOT" : "NOEXPORT_SNAPSHOT");
  }
  return fmt::format("{}(SNAPSHOT '{}'{})", head, request.export_snapshot ? "export" : "nothing",
                     request.failover ? ", FAILOVER true" : "");
}

}  // namespace

std::optional<Slot> find_slot(Connection& sql, const std::string& name) {
  // Going through JSON reads the columns that only newer servers have.
  const Result result = sql.query(
      "SELECT plugin = 'pgoutput' AND database = current_database() AND NOT two_phase,"
      "       coalesce(confirmed_flush_lsn, '0/0'), coalesce(active_pid, " +
          reserver() +
          "),"
          "       wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL OR"
          "         to_jsonb(s) ->> 'conflicting' = 'true',"
          "       slot_type, plugin, database, two_phase, to_jsonb(s) ->> 'failover' = 'true',"
          "       to_jsonb(s) ->> 'synced' = 'true' AND pg_is_in_recovery()"
          "  FROM pg_replication_slots s WHERE slot_name = $1",
      {name});
  if (result.empty()) return std::nullopt;
  const ResultRow row = result.front();
  if (!row.flag(0)) {
    throw StopError{
        fmt::format("slot {} is not an ordinary pgoutput slot of this database (type {}, plugin "
                    "'{}', database '{}', two-phase {})",
                    name, row.text(4), row.text(5), row.text(6), row.flag(7)),
        "choose another pipeline name, or set slot under [source]"};
  }
  if (row.flag(9))
    throw RetryError{
        fmt::format("slot {} is a standby's copy, which cannot be read before a promotion", name)};
  return Slot{.confirmed = row.lsn(1),
              .invalidated = row.flag(3),
              .holder = parse_integer<int>(row.text(2)),
              .failover = row.flag(8)};
}

std::optional<Slot> find_settled_slot(Connection& sql, const std::string& name,
                                      const std::stop_token& stop) {
  const Instant deadline = Clock::now() + std::chrono::seconds{1};
  while (true) {
    const auto slot = find_slot(sql, name);
    if (!slot || !slot->holder || Clock::now() >= deadline) return slot;
    sleep_or_cancel(std::chrono::milliseconds{10}, stop);
  }
}

std::optional<Slot> find_unused_slot(Connection& sql, const std::string& name,
                                     const std::stop_token& stop) {
  const auto slot = find_settled_slot(sql, name, stop);
  if (slot && slot->holder)
    throw RetryError{fmt::format("slot {} is in use by server process {}", name, *slot->holder)};
  return slot;
}

void require_free_slot(Connection& sql) {
  const Result result = sql.query(
      "SELECT current_setting('max_replication_slots'), count(*) FROM pg_replication_slots");
  const int limit = result.front().number<int>(0);
  const int used = result.front().number<int>(1);
  if (used < limit) return;
  throw StopError{
      fmt::format("no free replication slot: {} of {} are in use", used, limit),
      fmt::format("drop one that nothing needs with SELECT pg_drop_replication_slot('name'); or "
                  "ALTER SYSTEM SET max_replication_slots = {}; then restart PostgreSQL",
                  limit + 10)};
}

SlotStart create_slot(Connection& replication, Connection& sql, const SlotRequest& request) {
  require_free_slot(sql);
  const std::jthread watcher{[&, pid = replication.backend_pid()](const std::stop_token& done) {
    try {
      watch_creation(sql, pid, request, done);
    } catch (const std::exception& error) {
      log::debug("could not list open transactions: {}", error.what());
    }
  }};
  const Result result =
      replication.query(create_command(request, replication.server_version()), {}, kNoTimeout);
  return {result.front().lsn(1), result.front().text(2)};
}

void drop_slot(Connection& sql, const std::string& name) {
  sql.query(
      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
      {name});
}

void end_slot_reader(Connection& sql, const std::string& name) {
  sql.query(
      fmt::format("SELECT pg_terminate_backend(active_pid), pg_terminate_backend({}) FROM "
                  "pg_replication_slots WHERE slot_name = $1 AND database = current_database()",
                  reserver()),
      {name});
}

bool reserve_slot(Connection& sql, const std::string& name) {
  return sql.query(fmt::format("SELECT pg_try_advisory_lock({})", kReservation), {name})
      .front()
      .flag(0);
}

void wait_for_walsender_to_leave(Connection& sql, const std::string& name) {
  const Instant deadline = Clock::now() + std::chrono::seconds{10};
  while (!sql.query("SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active", {name})
              .empty()) {
    if (Clock::now() >= deadline) throw RetryError{fmt::format("slot {} is still in use", name)};
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
}

void enable_failover(Connection& replication, const std::string& name) {
  replication.query(
      fmt::format("ALTER_REPLICATION_SLOT {} (FAILOVER true)", quote_identifier(name)));
}

}  // namespace tidemark::postgres
