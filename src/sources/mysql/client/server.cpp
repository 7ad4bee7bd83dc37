#include "sources/mysql/client/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/digest.h"
#include "core/numbers.h"
#include "core/text.h"
#include "os/wait.h"
#include "sources/mysql/client/address.h"

namespace tidemark::mysql {
namespace {

using namespace std::chrono_literals;

constexpr const char* kVariablesQuery =
    "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'basedir', 'log_bin',"
    " 'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'gtid_mode', "
    "'binlog_order_commits',"
    " 'log_slave_updates', 'log_replica_updates', 'lower_case_table_names',"
    " 'binlog_expire_logs_seconds', 'binlog_expire_logs_auto_purge', 'innodb_native_foreign_keys')";

GtidSet set_in(const std::string& text) {
  if (auto set = GtidSet::parse(text)) return std::move(*set);
  throw StopError{"the source's GTIDs are in an unknown form",
                  "use a release of Tidemark that supports this server"};
}

// The last place in MariaDB's binlog whose transaction has committed, or the snapshot's.
LogPlace committed_place(Connection& sql) {
  LogPlace place;
  for (const auto& row : sql.query("SHOW STATUS LIKE 'binlog_snapshot_%'")) {
    if (row[0].ends_with("file")) place.file = row[1];
    if (row[0].ends_with("position"))
      place.position = parse_integer<std::uint64_t>(row[1]).value_or(0);
  }
  return place;
}

// MariaDB passes each session's answer through one shared buffer, so now and then a session is
// given another's. A snapshot's own place never changes, and is the one that keeps coming.
LogPlace snapshot_place(Connection& sql) {
  constexpr int kEqualAnswers = 6;
  LogPlace place;
  for (int equal = 0; equal < kEqualAnswers;) {
    const LogPlace answer = committed_place(sql);
    equal = answer == std::exchange(place, answer) ? equal + 1 : 1;
  }
  return place;
}

void pause_longer(Duration& pause, const std::stop_token& stop) {
  sleep_or_cancel(pause, stop);
  pause = std::min<Duration>(2 * pause, 100ms);
}

}  // namespace

Server::Server(Connection& sql) : is_mariadb_{sql.is_mariadb()}, identity_{sql.server_identity()} {
  for (const auto& row : sql.query(kVariablesQuery)) variables_[row[0]] = row[1];
  const std::string version = variable("version");
  for (const std::string_view part :
       split(std::string_view{version}.substr(0, version.find('-')), '.'))
    version_ = (version_ * 100) + parse_integer<int>(part).value_or(0);
  const std::string user = sql.value("SELECT CURRENT_USER()");
  account_ = backquoted(user.substr(0, user.rfind('@'))) + '@' +
             backquoted(user.substr(user.rfind('@') + 1));
}

std::string Server::variable(const std::string& name) const {
  return variables_.contains(name) ? variables_.at(name) : "";
}

// RDS removes binlogs by a setting of its own.
std::optional<Duration> Server::log_lifetime() const {
  const auto seconds =
      parse_integer<std::uint32_t>(variable("binlog_expire_logs_seconds")).value_or(0);
  if (seconds == 0 || variable("binlog_expire_logs_auto_purge") == "OFF" ||
      variable("basedir").starts_with("/rdsdbbin"))
    return std::nullopt;
  return std::chrono::seconds{seconds};
}

std::string Server::log_status_query() const {
  return is_mariadb_ || version_ < 80200 ? "SHOW MASTER STATUS" : "SHOW BINARY LOG STATUS";
}

std::string Server::setting_fix(const std::string& name, const std::string& value,
                                bool is_dynamic) const {
  if (!is_dynamic)
    return fmt::format("put {} = {} in the server's configuration file, and restart it", name,
                       value);
  if (!is_mariadb_) return fmt::format("SET PERSIST {} = {};", name, value);
  return fmt::format("SET GLOBAL {} = {}; and put it in the server's configuration file", name,
                     value);
}

std::vector<Problem> Server::obstacles(Connection& sql) const {
  if (version_ < (is_mariadb_ ? 101100 : 80017))
    return {{"the source is of version " + variable("version"),
             "use MySQL 8.0.17 or MariaDB 10.11, or later"}};
  if (variable("log_bin") != "ON")
    return {{"the source keeps no binlog", setting_fix("log_bin", "binlog", false)}};
  std::vector<Problem> problems;
  const auto require = [&](const std::string& name, const std::string& value,
                           const std::string& fix) {
    if (variables_.contains(name) && variable(name) != value)
      problems.push_back(
          {fmt::format("{} is {}, and must be {}", name, variable(name), value), fix});
  };
  for (const auto& [name, value] :
       {std::pair{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}})
    require(name, value,
            setting_fix(name, value, true) +
                " (open connections keep the old value, so have them all reconnect)");
  for (const auto& [name, value] :
       {std::pair{"binlog_row_metadata", "FULL"}, {"binlog_order_commits", "ON"}})
    require(name, value, setting_fix(name, value, true));
  require("gtid_mode", "ON",
          "SET PERSIST enforce_gtid_consistency = ON; SET PERSIST gtid_mode = OFF_PERMISSIVE; SET "
          "PERSIST gtid_mode = "
          "ON_PERMISSIVE; SET PERSIST gtid_mode = ON; where there are replicas, take each step on "
          "all servers first");
  try {
    sql.query(log_status_query());
  } catch (const ServerError& error) {
    if (!error.is_denial()) throw;
    problems.push_back(lack_of("REPLICATION CLIENT"));
    return problems;
  }
  if (const auto lack = unlogged_replication(sql)) problems.push_back(*lack);
  return problems;
}

// A MariaDB that has ever replicated may still do so, whatever it has written itself.
std::optional<Problem> Server::unlogged_replication(Connection& sql) const {
  const char* const name =
      variables_.contains("log_replica_updates") ? "log_replica_updates" : "log_slave_updates";
  if (variable(name) == "ON" ||
      (is_mariadb_ ? sql.value("SELECT @@gtid_slave_pos").empty() : !is_replica(sql)))
    return std::nullopt;
  return Problem{fmt::format("{} is OFF, and must be ON on a replica", name),
                 fmt::format("{}. If it is a replica no longer: {}", setting_fix(name, "ON", false),
                             promotion())};
}

std::optional<Problem> Server::halted_replication(Connection& sql) const try {
  bool is_halted = false;
  if (is_mariadb_) {
    is_halted =
        sql.query("SHOW STATUS LIKE 'Slave_running'").at(0).at(1) != "ON" && is_replica(sql);
  } else {
    constexpr std::size_t kReceiverRuns = 10;
    constexpr std::size_t kApplierRuns = 11;
    for (const auto& channel : sql.query(replica_status_query()))
      is_halted |= channel.at(kReceiverRuns) != "Yes" || channel.at(kApplierRuns) != "Yes";
  }
  if (!is_halted) return std::nullopt;
  return Problem{
      "the source is a replica that is not replicating, so the sinks fall behind with it",
      "START REPLICA; or if it has been promoted: " + promotion()};
} catch (const ServerError& error) {
  if (!error.is_denial()) throw;
  return std::nullopt;
}

std::string Server::replica_status_query() const {
  return version_ < 80022 ? "SHOW SLAVE STATUS" : "SHOW REPLICA STATUS";
}

std::string Server::promotion() const {
  return is_mariadb_ ? "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL gtid_slave_pos = '';"
                     : "STOP REPLICA; RESET REPLICA ALL;";
}

Problem Server::lack_of(std::string_view right, std::string_view on) const {
  return {fmt::format("{} lacks {} on {}", account_, right, on),
          fmt::format("GRANT {} ON {} TO {};", right, on, account_)};
}

std::optional<Problem> Server::filter_against(Connection& sql, const std::string& database) const {
  for (const auto& row : sql.query(log_status_query())) {
    const auto lists = [&](const std::string& names) {
      return std::ranges::count(split(names, ','), database) > 0;
    };
    if (row[2].empty() ? lists(row[3]) : !lists(row[2]))
      return Problem{fmt::format("the source keeps database {} out of its binlog", database),
                     "remove binlog-do-db and binlog-ignore-db from the server's configuration "
                     "file, and restart it"};
  }
  return std::nullopt;
}

LogPlace Server::log_end(Connection& sql) const {
  const Connection::Strings end = sql.query(log_status_query()).at(0);
  return {end[0], parse_integer<std::uint64_t>(end[1]).value_or(0)};
}

bool Server::is_replica(Connection& sql) const {
  // MariaDB shows its replication only to another grant. It has been promoted once it writes.
  if (is_mariadb_) {
    return !sql.value("SELECT @@gtid_slave_pos").empty() &&
           std::ranges::none_of(logged_transactions(sql).latest(), [this](const Gtid& gtid) {
             return std::to_string(gtid.server) == variable("server_id");
           });
  }
  return !sql.query(replica_status_query()).empty();
}

GtidSet logged_transactions(Connection& sql) {
  return set_in(sql.value(sql.is_mariadb() ? "SELECT @@global.gtid_binlog_pos"
                                           : "SELECT @@global.gtid_executed"));
}

GtidSet visible_transactions(Connection& sql, const std::stop_token& stop) {
  GtidSet logged = logged_transactions(sql);
  if (!sql.is_mariadb()) return logged;
  const Connection::Strings end = sql.query("SHOW MASTER STATUS").at(0);
  const LogPlace written{end[0], parse_integer<std::uint64_t>(end[1]).value_or(0)};
  for (Duration pause = 200us;; pause_longer(pause, stop)) {
    if (committed_place(sql) >= written) return logged;
  }
}

// MySQL's transaction owns its GTID from before it is logged until after it is visible.
GtidSet begun_transactions(Connection& sql) {
  if (sql.is_mariadb()) return logged_transactions(sql);
  const std::string owned = sql.value("SELECT @@global.gtid_owned");
  GtidSet all = logged_transactions(sql);
  std::string without_threads;
  bool is_thread = false;
  for (const char c : owned) {
    is_thread = c == '#' || (is_thread && is_digit(c));
    if (!is_thread) without_threads += c;
  }
  all.add(set_in(without_threads));
  return all;
}

void wait_until_visible(Connection& sql, const std::vector<Xid>& xids,
                        const std::stop_token& stop) {
  for (Duration pause = 200us;; pause_longer(pause, stop)) {
    const auto last = static_cast<Xid>(visible_transactions(sql, stop).last_offset().offset());
    if (std::ranges::all_of(xids,
                            [last](Xid xid) { return static_cast<std::int32_t>(last - xid) >= 0; }))
      return;
  }
}

GtidSet purged_transactions(Connection& sql) {
  return set_in(sql.value(sql.is_mariadb()
                              ? fmt::format("SELECT BINLOG_GTID_POS({}, 4)",
                                            text_literal(sql.value("SHOW BINARY LOGS")))
                              : "SELECT @@global.gtid_purged"));
}

std::optional<GtidSet> begin_exact_snapshot(Connection& sql) {
  constexpr const char* kBegin = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
  if (sql.is_mariadb()) {
    sql.query(kBegin);
    const auto [file, position] = snapshot_place(sql);
    return set_in(
        sql.value(fmt::format("SELECT BINLOG_GTID_POS({}, {})", text_literal(file), position)));
  }
  GtidSet before = logged_transactions(sql);
  sql.query(kBegin);
  if (begun_transactions(sql).boundary() == before.boundary()) return before;
  sql.query("ROLLBACK");
  return std::nullopt;
}

}  // namespace tidemark::mysql
