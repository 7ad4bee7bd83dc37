#include "sources/postgres/server.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"

namespace tidemark::postgres {
namespace {

constexpr int kOldestVersion = 140000;

std::string setting(Connection& sql, const std::string& name) {
  return sql.query("SELECT current_setting($1)", {name}).front().text(0);
}

std::optional<Problem> synchronous_standby_problem(Connection& sql) {
  const std::string names = setting(sql, "synchronous_standby_names");
  if (!names_standby(names, sql.application_name())) return std::nullopt;
  return Problem{
      fmt::format("synchronous_standby_names = {} matches our application_name {}, so the "
                  "application's commits would wait for Tidemark",
                  quote_literal(names), quote_literal(sql.application_name())),
      "name the real standbys: ALTER SYSTEM SET synchronous_standby_names = 'standby1'; "
      "SELECT pg_reload_conf();"};
}

}  // namespace

std::vector<Problem> server_problems(Connection& sql, bool wants_failover) {
  const std::string version = "the source is PostgreSQL " + setting(sql, "server_version");
  if (sql.server_version() < kOldestVersion) throw StopError{version, "upgrade it to 14 or later"};
  std::vector<Problem> problems;
  if (const std::string level = setting(sql, "wal_level"); level != "logical") {
    problems.push_back({fmt::format("wal_level is {}, so the WAL cannot be decoded", level),
                        "ALTER SYSTEM SET wal_level = logical; then restart PostgreSQL"});
  }
  if (setting(sql, "max_wal_senders") == "0") {
    problems.push_back(
        {"max_wal_senders is 0", "ALTER SYSTEM SET max_wal_senders = 10; then restart PostgreSQL"});
  }
  if (wants_failover && sql.server_version() < 170000) {
    problems.push_back({version + ", which has no failover slots",
                        "upgrade it to 17 or later, or remove failover under [source]"});
  }
  if (is_standby(sql) && (wants_failover || sql.server_version() < 160000)) {
    problems.push_back({"the source is a standby",
                        "point the source URL at the primary; only PostgreSQL 16 and later can "
                        "decode on a standby, and only without failover"});
  }
  return problems;
}

void check_server(Connection& sql, bool wants_failover) {
  if (wants_failover && is_standby(sql))
    throw RetryError{"the source is a standby, and has not been promoted"};
  refuse(server_problems(sql, wants_failover));
  refuse_to_be_synchronous_standby(sql);
}

bool standbys_get_wal_first(Connection& sql) {
  return sql.server_version() >= 170000 &&
         !trim(setting(sql, "synchronized_standby_slots")).empty();
}

Problem unguarded_failover() {
  return {
      "synchronized_standby_slots is empty, so the sinks can get changes that a promoted standby "
      "lacks, which is a gap",
      "name the standby's physical slot: ALTER SYSTEM SET synchronized_standby_slots = 'standby1'; "
      "SELECT pg_reload_conf();"};
}

// Patroni sets the names to '*' for a moment, while it has no standby to name.
void refuse_to_be_synchronous_standby(Connection& sql) {
  if (const auto problem = synchronous_standby_problem(sql))
    throw PassingRefusal{problem->cause, problem->fix};
}

bool names_standby(std::string_view synchronous_standby_names, std::string_view application_name) {
  std::vector<std::string> names(1);
  bool quoted = false;
  char previous = 0;
  for (const char c : synchronous_standby_names) {
    if (c == '"') {
      quoted = !quoted;
      if (quoted && previous == '"') names.back() += c;
    } else if (!quoted && c == '(') {
      names.assign(1, "");  // What came before was FIRST n or ANY n.
    } else if (!quoted && std::string_view{", \t\r\n)"}.find(c) != std::string_view::npos) {
      names.emplace_back();
    } else {
      names.back() += c;
    }
    previous = c;
  }
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name == "*" || (!name.empty() && ascii_lower(name) == ascii_lower(application_name));
  });
}

Connection open_replication(const Endpoint& endpoint, Connection& sql, std::stop_token stop) {
  try {
    return Connection{endpoint, Connection::Mode::Replication, std::move(stop)};
  } catch (const SqlError& error) {
    if (error.sqlstate() != kInsufficientPrivilege) throw;
    const std::string role = sql.query("SELECT quote_ident(session_user)").front().text(0);
    throw StopError{fmt::format("role {} may not use replication", role),
                    fmt::format("ALTER ROLE {0} REPLICATION; (on Amazon RDS: GRANT "
                                "rds_replication TO {0};)",
                                role)};
  }
}

ServerIdentity identify(Connection& replication) {
  return {replication.query("IDENTIFY_SYSTEM").front().text(0),
          replication.query("SELECT oid FROM pg_database WHERE datname = current_database()")
              .front()
              .oid(0)};
}

Timeline read_timeline(Connection& replication) {
  Timeline timeline{replication.query("IDENTIFY_SYSTEM").front().number<std::uint32_t>(1)};
  if (timeline.id == 1) return timeline;
  const std::string history =
      replication.query(fmt::format("TIMELINE_HISTORY {}", timeline.id)).front().text(1);
  for (const std::string_view line : split(history, '\n')) {
    const std::vector<std::string_view> fields = split(line, '\t');
    if (fields.size() < 2) continue;
    const auto parent = parse_integer<std::uint32_t>(fields[0]);
    const auto fork = Lsn::parse(fields[1]);
    if (parent && fork) timeline.forks[*parent] = *fork;
  }
  return timeline;
}

Lsn flushed_wal_end(Connection& sql) {
  return sql.query(fmt::format("SELECT {}", kFlushedWalEnd)).front().lsn(0);
}

std::optional<int> process_blocked_by(Connection& sql, const std::vector<int>& pids) {
  const Result result = sql.query(
      "SELECT pid FROM pg_locks WHERE NOT granted AND pg_blocking_pids(pid) && $1::int[]"
      "   AND pid <> ALL ($1::int[]) ORDER BY waitstart LIMIT 1",
      {array_literal(pids)});
  if (result.empty()) return std::nullopt;
  return result.front().number<int>(0);
}

}  // namespace tidemark::postgres
