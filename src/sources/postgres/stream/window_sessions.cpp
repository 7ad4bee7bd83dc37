#include "sources/postgres/stream/window_sessions.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/units.h"
#include "os/log.h"
#include "sources/postgres/server.h"
#include "sources/postgres/slot.h"
#include "sources/postgres/stream/slot_window.h"

namespace tidemark::postgres {
namespace {

// Left for loads, backups, standbys and other pipelines.
constexpr int kSlotsLeftFree = 2;

// Before these versions, advancing a slot could let vacuum remove catalog rows that decoding needs.
void require_safe_advance(const Connection& sql) {
  const std::map<int, int> first_safe_minor{{14, 18}, {15, 13}, {16, 9}, {17, 5}};
  const auto safe = first_safe_minor.find(sql.server_version() / 10000);
  if (safe != first_safe_minor.end() && sql.server_version() % 10000 < safe->second)
    throw RetryError{fmt::format("it takes PostgreSQL {}.{} or later", safe->first, safe->second)};
}

}  // namespace

std::uint64_t prepare_for_windows(Connection& sql, std::uint64_t most) {
  require_safe_advance(sql);
  // tcp_user_timeout also ends a session whose reader is frozen, which would hold back vacuum. The
  // connection check is what stops the decoding of a window that we have dropped.
  const Result settings = sql.query(
      fmt::format("SELECT pg_size_bytes(current_setting('temp_file_limit')),"
                  " set_config('tcp_keepalives_idle', '20', false),"
                  " set_config('tcp_keepalives_interval', '10', false),"
                  " set_config('tcp_keepalives_count', '3', false),"
                  " set_config('tcp_user_timeout', '{}min', false),"
                  " set_config('idle_session_timeout', '1min', false),"
                  " CASE WHEN version() ~* 'linux'"
                  "   THEN set_config('client_connection_check_interval', '50', false) END",
                  kLongestWindowQuery.count()));
  if (const auto limit = parse_integer<std::uint64_t>(settings.front().text(0))) return *limit;
  try {
    sql.query(fmt::format("SET temp_file_limit = '{}kB'", most / kKiB));
    return most;
  } catch (const SqlError&) {
    throw RetryError{fmt::format(
        "nothing would limit the server's temporary files. Fix: ALTER ROLE {} SET temp_file_limit "
        "= '{}kB';",
        quoted_role(sql), most / kKiB)};
  }
}

void decode_in_small_pieces(Connection& sql) {
  sql.query(
      "SELECT set_config(name, least(setting::int, 4096)::text, false)"
      "  FROM pg_settings WHERE name = 'logical_decoding_work_mem'");
}

// SQL does not tell a server's cores. Its settings for parallel queries say what its owner lets one
// job have, and the other sessions that are in a statement say how much of that is taken.
//
// A failover slot gives out nothing that the standbys lack. A copy of it would not wait for them.
std::size_t spare_workers(Connection& sql, const std::string& slot, std::size_t wanted) {
  if (find_slot(sql, slot).value_or(Slot{}).failover) return 1;
  const Result spare = sql.query(
      "SELECT greatest(1, least(current_setting('max_parallel_workers')::int - count(*),"
      "         (SELECT reset_val::int + 1 FROM pg_settings"
      "           WHERE name = 'max_parallel_workers_per_gather')))"
      "  FROM pg_stat_activity WHERE backend_xmin IS NOT NULL AND pid <> pg_backend_pid()");
  return std::min(wanted, spare.front().number<std::size_t>(0));
}

std::optional<std::string> copy_slot(Connection& sql, const std::string& slot,
                                     const std::string& earlier_copy) try {
  const Result copy = sql.query(
      fmt::format("SELECT (pg_copy_logical_replication_slot(slot_name,"
                  "          'tidemark_window_' || pg_backend_pid(), true)).slot_name"
                  "  FROM (SELECT slot_name FROM pg_replication_slots WHERE slot_name IN ($1, $2)"
                  "         ORDER BY restart_lsn DESC, slot_name = $1 DESC LIMIT 1) AS furthest"
                  " WHERE current_setting('max_replication_slots')::int -"
                  "       (SELECT count(*) FROM pg_replication_slots) > {}",
                  kSlotsLeftFree),
      {slot, earlier_copy});
  if (copy.empty()) return std::nullopt;
  return std::string{copy.front().text(0)};
} catch (const SqlError& error) {
  log::debug("could not copy slot {}: {}", slot, error.message());
  return std::nullopt;
}

void advance_restart_lsn(Connection& sql, const std::string& slot, Lsn confirmed) try {
  sql.query("SELECT pg_replication_slot_advance($1, $2)", {slot, confirmed.text()},
            kLongestWindowQuery);
} catch (const SqlError& error) {
  // The next session streams, and so finds out whether a person is needed.
  throw RetryError{error.message()};
}

}  // namespace tidemark::postgres
