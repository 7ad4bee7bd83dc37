#pragma once

#include <compare>
#include <map>
#include <optional>
#include <vector>

#include "core/problem.h"
#include "core/schema.h"
#include "sources/mysql/client/connection.h"
#include "sources/mysql/client/gtid_set.h"

namespace tidemark::mysql {

// A position in one server's binlog. A file's number has six digits, and more from the millionth
// on.
struct LogPlace {
  std::string file;
  std::uint64_t position = 0;

  friend bool operator==(const LogPlace&, const LogPlace&) = default;
  friend std::strong_ordering operator<=>(const LogPlace& a, const LogPlace& b) {
    if (a.file.size() != b.file.size()) return a.file.size() <=> b.file.size();
    return a.file != b.file ? a.file <=> b.file : a.position <=> b.position;
  }
};

// One server's version and settings, and the checks and fixes that depend on them.
class Server {
 public:
  explicit Server(Connection& sql);

  [[nodiscard]] Dialect dialect() const { return is_mariadb_ ? Dialect::MariaDb : Dialect::MySql; }
  // See Connection::server_identity().
  [[nodiscard]] const std::string& identity() const { return identity_; }

  [[nodiscard]] bool folds_table_names() const { return variable("lower_case_table_names") != "0"; }
  // The rows that a foreign key deletes or updates are in the binlog.
  [[nodiscard]] bool logs_cascades() const {
    return variable("innodb_native_foreign_keys") == "OFF";
  }
  // How long a binlog is kept at the least. Nothing if for ever, or unknown.
  [[nodiscard]] std::optional<Duration> log_lifetime() const;

  // The settings and grants that the stream lacks, each with its SQL.
  [[nodiscard]] std::vector<Problem> obstacles(Connection& sql) const;
  [[nodiscard]] Problem lack_of(std::string_view right, std::string_view on = "*.*") const;
  // A problem if the server keeps that database's changes out of its binlog.
  [[nodiscard]] std::optional<Problem> filter_against(Connection& sql,
                                                      const std::string& database) const;
  [[nodiscard]] LogPlace log_end(Connection& sql) const;
  [[nodiscard]] bool is_replica(Connection& sql) const;
  // A problem if the server is a replica that keeps replicated changes out of its binlog.
  [[nodiscard]] std::optional<Problem> unlogged_replication(Connection& sql) const;
  // A problem if the server is a replica that is not replicating.
  [[nodiscard]] std::optional<Problem> halted_replication(Connection& sql) const;
  // The SQL after which the server no longer counts as a replica.
  [[nodiscard]] std::string promotion() const;

 private:
  [[nodiscard]] std::string variable(const std::string& name) const;
  [[nodiscard]] std::string log_status_query() const;
  [[nodiscard]] std::string replica_status_query() const;
  [[nodiscard]] std::string setting_fix(const std::string& name, const std::string& value,
                                        bool is_dynamic) const;

  bool is_mariadb_;
  std::map<std::string, std::string> variables_;
  // Such as 80402.
  int version_ = 0;
  std::string identity_;
  std::string account_;
};

// The transactions that have been committed, or on MariaDB are sure to be.
GtidSet logged_transactions(Connection& sql);
// Transactions that every later read is sure to show.
GtidSet visible_transactions(Connection& sql, const std::stop_token& stop);
// The logged transactions, and those being committed. No finished read, nor the binlog, has shown
// any other.
GtidSet begun_transactions(Connection& sql);
// Waits until reads show these transactions. An xid is the low 32 bits of an offset.
void wait_until_visible(Connection& sql, const std::vector<Xid>& xids, const std::stop_token& stop);
// The transactions that are no longer in the binlog.
GtidSet purged_transactions(Connection& sql);
// Starts a consistent snapshot, and returns exactly the transactions that it shows. Empty if MySQL
// was in the middle of a commit, and then no snapshot is left open.
std::optional<GtidSet> begin_exact_snapshot(Connection& sql);

}  // namespace tidemark::mysql
