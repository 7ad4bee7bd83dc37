#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "core/event.h"
#include "os/endpoint.h"
#include "pgwire/result.h"

struct pg_conn;

namespace tidemark::postgres {

inline constexpr Duration kQueryTimeout = std::chrono::seconds{60};
inline constexpr Duration kNoTimeout = Duration::max();

// One libpq connection, with every setting that shapes text output pinned. One thread at a time.
// Calls throw RetryError or SqlError, and Cancelled when `stop` cuts a wait short.
class Connection {
 public:
  enum class Mode : std::uint8_t { Sql, Replication };
  struct Warnings {
    std::string latest;
    bool skipped_changes = false;
  };

  explicit Connection(const Endpoint& endpoint, Mode mode = Mode::Sql, std::stop_token stop = {});

  // Runs one statement. A replication connection takes no parameters.
  Result query(const std::string& sql, const std::vector<std::string>& parameters = {},
               Duration timeout = kQueryTimeout);

  // Hands on each row as it comes, and has no timeout. The result has the columns, and no rows.
  Result query_each(const std::string& sql, const std::vector<std::string>& parameters,
                    const std::function<void(Row)>& on_row);
  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }
  // Has `report` called again and again, with the time so far, while a statement runs. Empty for
  // none.
  void report_waits_to(std::function<void(Duration)> report) { report_wait_ = std::move(report); }

  // From now on a statement waits only a moment for a lock, and then throws LockBusy. So no lock
  // is held, and no transaction stays open, during a long wait for another.
  void give_way_on_locks();
  // Repeats `work` while it throws LockBusy, after rolling back any transaction that it began.
  void until_locks_are_free(const std::function<void()>& work, Duration patience = kQueryTimeout);

  // Like a query that starts a COPY TO STDOUT, but does not wait for it to start.
  void ask_for_copy(const std::string& sql);
  // After a query that starts a COPY: the next message, if one has arrived. Never waits. The view
  // is writable, and valid until the next call.
  std::optional<std::span<char>> read_copy();
  [[nodiscard]] bool copy_ended() const { return copy_ended_; }
  void write_copy(std::string_view message);
  // Ends a COPY FROM STDIN, and waits for its outcome.
  void end_copy();
  // Returns when there may be input, and within a fraction of a second in any case.
  void wait_for_input();

  // Whether the server has skipped changes for want of the publication. PostgreSQL 18 only warns of
  // that, where older servers fail.
  [[nodiscard]] bool skipped_changes() const { return warnings_->skipped_changes; }
  [[nodiscard]] int backend_pid() const;
  [[nodiscard]] int socket() const;
  [[nodiscard]] int server_version() const;
  [[nodiscard]] std::string server_encoding() const;
  [[nodiscard]] std::string application_name() const;

 private:
  friend class StatementQueue;

  struct Close {
    void operator()(pg_conn* connection) const;
  };
  struct Free {
    void operator()(char* memory) const;
  };

  void finish_connecting();
  void pin_settings();
  [[nodiscard]] pg_conn* handle() const { return connection_.get(); }
  void send_query(const std::string& sql, const std::vector<std::string>& parameters);
  // Past the statement's last result, returns one whose exists() is false.
  Result next_result(Duration timeout);
  Result finish_query(Duration timeout);
  void cancel_query();
  [[noreturn]] void lost() const;

  // On the heap, since the driver keeps a pointer to it.
  std::unique_ptr<Warnings> warnings_ = std::make_unique<Warnings>();
  std::unique_ptr<pg_conn, Close> connection_;
  Mode mode_;
  std::stop_token stop_;
  std::function<void(Duration)> report_wait_;
  std::unique_ptr<char, Free> copy_message_;
  bool copy_ended_ = false;
  bool copy_is_asked_for_ = false;
};

// For occasional queries. A smart shutdown waits for ordinary connections, so this one is opened
// when needed and never kept for long.
class BriefConnection {
 public:
  explicit BriefConnection(Endpoint endpoint, std::stop_token stop = {})
      : endpoint_{std::move(endpoint)}, stop_{std::move(stop)} {}

  Connection& get();
  void close() { connection_.reset(); }
  // Closes a connection that has been open for a few seconds. Call regularly.
  void close_if_old(Instant now);

 private:
  Endpoint endpoint_;
  std::stop_token stop_;
  std::optional<Connection> connection_;
  Instant opened_;
};

// What is wrong with a URI or keyword string, in words that repeat no part of it.
std::optional<std::string> connection_string_problem(const std::string& url);

// Host, port and database, with no secret.
std::string address_of(const std::string& url);

std::string quote_literal(std::string_view text);

}  // namespace tidemark::postgres
