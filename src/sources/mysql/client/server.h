#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/problem.h"
#include "core/schema.h"
#include "sources/mysql/client/connection.h"
#include "sources/mysql/client/gtid_set.h"

namespace tidemark::mysql {

// In one server's binlog. Files are numbered with leading zeros.
struct LogPlace {
  std::string file;
  std::uint64_t position = 0;

  friend auto operator<=>(const LogPlace&, const LogPlace&) = default;
};

// What one server says of itself.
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
  // If the server keeps that database's changes out of its binlog.
  [[nodiscard]] std::optional<Problem> filter_against(Connection& sql,
                                                      const std::string& database) const;
  [[nodiscard]] LogPlace log_end(Connection& sql) const;
  [[nodiscard]] bool is_replica(Connection& sql) const;
  // If it keeps what it replicates out of its binlog.
  [[nodiscard]] std::optional<Problem> unlogged_replication(Connection& sql) const;
  // If it is a replica that is not replicating.
  [[nodiscard]] std::optional<Problem> halted_replication(Connection& sql) const;
  // The SQL after which it is taken for no replica.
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

// These have been committed, or on MariaDB are sure to be.
GtidSet logged_transactions(Connection& sql);
// Every read that begins later shows all of these.
GtidSet visible_transactions(Connection& sql, const std::stop_token& stop);
// With those that are being committed. No read that has ended showed another, nor did the binlog.
GtidSet begun_transactions(Connection& sql);
// Until reads show the transactions whose offsets end in these 32 bits.
void wait_until_visible(Connection& sql, const std::vector<Xid>& xids, const std::stop_token& stop);
// Those that are no longer in the binlog.
GtidSet purged_transactions(Connection& sql);
// Exactly those that the connection's new consistent snapshot shows. Nothing if MySQL was in the
// middle of a commit, and then there is no snapshot.
std::optional<GtidSet> begin_exact_snapshot(Connection& sql);

}  // namespace tidemark::mysql
