#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/event.h"
#include "os/descriptor.h"
#include "os/endpoint.h"

struct st_mysql;  // NOLINT(readability-identifier-naming)

namespace tidemark::mysql {

// The server refused a statement, and would again.
class ServerError : public StopError {
 public:
  ServerError(unsigned code, std::string message);
  [[nodiscard]] unsigned code() const { return code_; }
  [[nodiscard]] const std::string& message() const { return message_; }
  [[nodiscard]] bool is_denial() const;
  // A table or a column that the statement names does not exist.
  [[nodiscard]] bool is_about_unknown_name() const;

 private:
  unsigned code_;
  std::string message_;
};

// A lock was not to be had within a second.
class LockBusy : public RetryError {
 public:
  using RetryError::RetryError;
};

// One column of a result.
struct Field {
  std::string name;
  // The table and column that the field comes from. Empty for an expression.
  TableName origin_table;
  std::string origin_column;
  // The next five are as in the protocol's column definition.
  unsigned type = 0;
  unsigned flags = 0;
  unsigned collation = 0;
  unsigned decimals = 0;
  std::uint64_t length = 0;
  // MariaDB's JSON is a text that says so.
  bool is_json = false;

  friend bool operator==(const Field&, const Field&) = default;
};

// A session in UTC with no SQL modes. Results are not converted: each value is in its own column's
// character set. Throws RetryError, ServerError, or Cancelled once `stop` is set.
class Connection {
 public:
  using OnRow = std::function<void(Row)>;
  // A null is an empty string.
  using Strings = std::vector<std::string>;

  // `patience` is how long the server may stay silent.
  Connection(const Endpoint& endpoint, std::stop_token stop,
             Duration patience = std::chrono::minutes{1});

  std::vector<Strings> query(const std::string& statement);
  // The first value of the first row, or empty.
  std::string value(const std::string& statement);
  // Holds one row at a time. If `on_row` throws, the connection is of no more use.
  void each(const std::string& statement, const OnRow& on_row,
            const std::function<void(const std::vector<Field>&)>& on_fields = {});

  [[nodiscard]] bool is_mariadb() const { return is_mariadb_; }

  // Tells the server from its replicas, and lasts through restarts.
  [[nodiscard]] const std::string& server_identity() const { return server_identity_; }
  // One address may lead to several servers, which are at different points.
  void require_server(const std::string& identity) const;

  // Sends a binlog dump command. Its reply is an endless run of packets: see read_packet().
  void send_command(unsigned command, std::string_view arguments);
  // Valid until the next call.
  std::string_view read_packet();

 private:
  struct Close {
    void operator()(st_mysql* handle) const;
  };

  void log_in(const Endpoint& endpoint, Duration patience);
  [[noreturn]] void fail() const;

  std::stop_token stop_;
  std::unique_ptr<st_mysql, Close> handle_;
  // Its own duplicate of the socket, since the library closes its descriptor on an error.
  std::unique_ptr<Descriptor> socket_;
  std::unique_ptr<std::stop_callback<std::function<void()>>> interrupter_;
  bool is_mariadb_ = false;
  std::string server_identity_;
};

// For reading tables, where a first row may take long.
inline constexpr Duration kPatienceForRows = std::chrono::hours{1};

// A connection that is opened on first use, and closed by close_if_old() after a few seconds.
class BriefConnection {
 public:
  BriefConnection(const Endpoint& endpoint, std::stop_token stop,
                  Duration patience = kPatienceForRows)
      : endpoint_{endpoint}, stop_{std::move(stop)}, patience_{patience} {}

  Connection& get();
  [[nodiscard]] bool is_open() const { return connection_ != nullptr; }
  void close_if_old(Instant now);

 private:
  const Endpoint& endpoint_;
  std::stop_token stop_;
  Duration patience_;
  std::unique_ptr<Connection> connection_;
  Instant opened_;
};

std::string backquoted(std::string_view name);
std::string backquoted(const TableName& name);
// A string literal in hex, so that no text can be taken for SQL.
std::string text_literal(std::string_view text);

}  // namespace tidemark::mysql
