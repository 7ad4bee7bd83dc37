#include "pgwire/connection.h"

#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "core/numbers.h"
#include "core/text.h"
#include "core/units.h"
#include "os/log.h"
#include "os/process.h"
#include "os/wait.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStopCheckInterval = 100ms;
constexpr Duration kBriefLifetime = 5s;

// Short enough that whoever queues behind our other locks hardly notices.
constexpr Duration kLockTimeout = 100ms;

// Whatever the role or the database sets, values must print and parse one way, statements must mean
// what they say, no timeout may cut a load or a snapshot short, and a row security policy must
// raise an error instead of hiding rows.
constexpr std::string_view kPinnedSettings =
    "('TimeZone', 'UTC'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'iso_8601'),"
    "('extra_float_digits', '3'), ('bytea_output', 'hex'), ('lc_monetary', 'C'),"
    "('search_path', ''), ('standard_conforming_strings', 'on'), ('quote_all_identifiers', 'off'),"
    "('row_security', 'off'), ('default_transaction_isolation', 'read committed'), ('jit', 'off'),"
    "('max_parallel_workers_per_gather', '0'), ('statement_timeout', '0'), ('lock_timeout', '0'),"
    "('transaction_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),"
    "('idle_session_timeout', '0'), ('client_min_messages', 'warning'),"
    "('array_nulls', 'on'), ('xmloption', 'content'), ('xmlbinary', 'base64'),"
    "('transform_null_equals', 'off'), ('backslash_quote', 'safe_encoding'),"
    "('default_transaction_read_only', 'off'), ('default_transaction_deferrable', 'off'),"
    "('exit_on_error', 'off'), ('escape_string_warning', 'off')";

using Options = std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>;

std::string_view option_value(const Options& options, std::string_view keyword) {
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->keyword == keyword && option->val != nullptr) return option->val;
  }
  return {};
}

// Of several hosts, the driver would take the first that answers, which may be a standby.
bool wants_the_primary(const Options& options) {
  if (!options || environment_variable("PGTARGETSESSIONATTRS")) return false;
  std::string hosts =
      fmt::format("{}{}", option_value(options, "host"), option_value(options, "hostaddr"));
  if (hosts.empty()) hosts = environment_variable("PGHOST").value_or("");
  return hosts.find(',') != std::string::npos;
}

// The driver leaves the limit to callers that connect without blocking.
Duration connect_timeout(PGconn* connection) {
  const Options options{PQconninfo(connection), PQconninfoFree};
  const int seconds =
      options ? parse_integer<int>(option_value(options, "connect_timeout")).value_or(0) : 0;
  return std::chrono::seconds{seconds > 0 ? seconds : 10};
}

void log_notice(void* context, const PGresult* notice) {
  auto& warnings = *static_cast<Connection::Warnings*>(context);
  const auto field = [notice](int code) {
    const char* const text = PQresultErrorField(notice, code);
    return std::string_view{text != nullptr ? text : ""};
  };
  // A wait for a standby that is down has the same code, and the text may be translated.
  const std::string_view origin = field(PG_DIAG_SOURCE_FILE);
  if (field(PG_DIAG_SQLSTATE) == kNotInPrerequisiteState &&
      (origin.empty() || origin.ends_with("pgoutput.c")))
    warnings.skipped_changes = true;
  // That wait repeats its warning every second.
  const std::string_view message = field(PG_DIAG_MESSAGE_PRIMARY);
  if (std::exchange(warnings.latest, message) != message)
    log::warning("PostgreSQL says: {}", message);
}

}  // namespace

void Connection::Close::operator()(pg_conn* connection) const { PQfinish(connection); }
void Connection::Free::operator()(char* memory) const { PQfreemem(memory); }

Connection::Connection(const Endpoint& endpoint, Mode mode, std::stop_token stop)
    : mode_{mode}, stop_{std::move(stop)} {
  // What stands before dbname is a default that the URL may override; what follows is not.
  constexpr std::array<const char*, 10> kKeywords{"target_session_attrs",
                                                  "keepalives_idle",
                                                  "keepalives_interval",
                                                  "keepalives_count",
                                                  "fallback_application_name",
                                                  "dbname",
                                                  "client_encoding",
                                                  "replication",
                                                  "password",
                                                  nullptr};
  const std::string& url = endpoint.url;
  // The driver takes an empty value as none given.
  const std::string password =
      endpoint.password_command.is_set() ? endpoint.password_command.run(stop_) : "";
  const Options given{PQconninfoParse(url.c_str(), nullptr), PQconninfoFree};
  // `replication` is passed only if need be, since a pooler refuses that parameter.
  const char* replication =
      given && !option_value(given, "replication").empty() ? "false" : nullptr;
  if (mode == Mode::Replication) replication = "database";
  const std::array<const char*, 10> values{wants_the_primary(given) ? "primary" : nullptr,
                                           "30",
                                           "10",
                                           "3",
                                           "tidemark",
                                           url.c_str(),
                                           "UTF8",
                                           replication,
                                           password.c_str(),
                                           nullptr};
  connection_.reset(PQconnectStartParams(kKeywords.data(), values.data(), 1));
  if (!connection_) throw std::bad_alloc{};
  finish_connecting();
  PQsetNoticeReceiver(connection_.get(), log_notice, warnings_.get());
  PQsetnonblocking(connection_.get(), 1);
  pin_settings();
}

void Connection::finish_connecting() {
  PGconn* const connection = connection_.get();
  // The only way to learn the SQLSTATE of a refused connection.
  PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
  if (PQstatus(connection) == CONNECTION_BAD) throw_connect_error(PQerrorMessage(connection));

  const Duration timeout = connect_timeout(connection);
  Instant deadline = Clock::now() + timeout;
  for (auto step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;) {
    if (step == PGRES_POLLING_FAILED) throw_connect_error(PQerrorMessage(connection));
    if (stop_.stop_requested()) throw Cancelled{};
    const short events = step == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    if (wait_for_descriptor(socket(), events, kStopCheckInterval) != 0) {
      step = PQconnectPoll(connection);
    } else if (Clock::now() >= deadline) {
      // Failing the socket makes the driver try the next host, if the URL lists one.
      log::warning("no answer from {} within {}", PQhost(connection), duration_text(timeout));
      ::shutdown(socket(), SHUT_RDWR);
      deadline = Clock::now() + timeout;
    }
  }
  PQsetErrorVerbosity(connection, PQERRORS_DEFAULT);
}

void Connection::pin_settings() {
  query(fmt::format(
      "SELECT pg_catalog.set_config(name, value, false) FROM (VALUES {}) AS pinned (name, value) "
      "WHERE pg_catalog.current_setting(name, true) IS NOT NULL",
      kPinnedSettings));
}

Result Connection::query(const std::string& sql, const std::vector<std::string>& parameters,
                         Duration timeout) {
  send_query(sql, parameters);
  return finish_query(timeout);
}

Result Connection::query_each(const std::string& sql, const std::vector<std::string>& parameters,
                              const std::function<void(Row)>& on_row) {
  send_query(sql, parameters);
  PQsetSingleRowMode(connection_.get());
  std::vector<Value> row;
  while (true) {
    Result result = next_result(kNoTimeout);
    if (result.empty()) {
      try {
        finish_query(kQueryTimeout);
      } catch (const RetryError&) {
        // The server may have said why it hung up.
        result.throw_if_failed();
        throw;
      }
      result.throw_if_failed();
      return result;
    }
    result.front().values(row);
    on_row(row);
  }
}

void Connection::give_way_on_locks() {
  query(fmt::format("SET lock_timeout = {}", kLockTimeout / 1ms));
}

void Connection::until_locks_are_free(const std::function<void()>& work, Duration patience) {
  const Instant started = Clock::now();
  // Each attempt leaves an error in the server's log.
  for (Duration pause = kLockTimeout;; pause = std::min<Duration>(2 * pause, 2s)) {
    try {
      work();
      return;
    } catch (const LockBusy&) {
      if (PQtransactionStatus(connection_.get()) != PQTRANS_IDLE) query("ROLLBACK");
      if (Clock::now() - started >= patience) throw;
    }
    sleep_or_cancel(pause, stop_);
  }
}

void Connection::send_query(const std::string& sql, const std::vector<std::string>& parameters) {
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());

  ensure(mode_ == Mode::Sql || values.empty(), "a replication command has no parameters");
  copy_ended_ = false;
  const int sent =
      mode_ == Mode::Replication
          ? PQsendQuery(connection_.get(), sql.c_str())
          : PQsendQueryParams(connection_.get(), sql.c_str(), static_cast<int>(values.size()),
                              nullptr, values.data(), nullptr, nullptr, 0);
  if (sent == 0) lost();
}

Result Connection::next_result(Duration timeout) {
  PGconn* const connection = connection_.get();
  const Instant started = Clock::now();
  while (PQisBusy(connection) == 1) {
    if (stop_.stop_requested()) {
      cancel_query();
      throw Cancelled{};
    }
    if (Clock::now() - started > timeout) {
      throw RetryError{fmt::format("PostgreSQL gave no answer in {}", duration_text(timeout))};
    }
    if (report_wait_) report_wait_(Clock::now() - started);
    const int unsent = PQflush(connection);
    if (PQisBusy(connection) == 0) break;
    wait_for_descriptor(socket(), unsent == 1 ? POLLIN | POLLOUT : POLLIN, kStopCheckInterval);
    if (unsent < 0 || PQconsumeInput(connection) == 0) lost();
  }
  return Result{PQgetResult(connection)};
}

Result Connection::finish_query(Duration timeout) {
  Result last{nullptr};
  try {
    for (Result result = next_result(timeout); result.exists(); result = next_result(timeout)) {
      if (result.starts_copy()) return result;
      if (!last.failed()) last = std::move(result);
    }
  } catch (const RetryError&) {
    // The server may have said why it hung up.
    last.throw_if_failed();
    throw;
  }
  last.throw_if_failed();
  return last;
}

// Closing is not enough: a server that waits on a lock does not notice that its client has left.
void Connection::cancel_query() {
  if (PGcancel* const cancel = PQgetCancel(connection_.get())) {
    std::array<char, 256> ignored{};
    PQcancel(cancel, ignored.data(), static_cast<int>(ignored.size()));
    PQfreeCancel(cancel);
  }
}

void Connection::ask_for_copy(const std::string& sql) {
  send_query(sql, {});
  copy_is_asked_for_ = true;
}

std::optional<std::span<char>> Connection::read_copy() {
  copy_message_.reset();
  if (copy_is_asked_for_) {
    if (PQflush(connection_.get()) < 0 || PQconsumeInput(connection_.get()) == 0) lost();
    if (PQisBusy(connection_.get()) == 1) return std::nullopt;
    copy_is_asked_for_ = false;
    if (!finish_query(kQueryTimeout).starts_copy()) throw_unexpected_reply();
  }
  for (bool asked_socket = false; !copy_ended_; asked_socket = true) {
    char* message = nullptr;
    const int size = PQgetCopyData(connection_.get(), &message, 1);
    if (size > 0) {
      copy_message_.reset(message);
      return std::span{message, static_cast<std::size_t>(size)};
    }
    if (size == -1) {
      copy_ended_ = true;
      finish_query(kQueryTimeout);
      break;
    }
    // The driver takes only a few kilobytes at a time, so ask the socket whether it is empty.
    if (size == 0 && asked_socket && wait_for_descriptor(socket(), POLLIN, {}) == 0) break;
    if (size < 0 || PQconsumeInput(connection_.get()) == 0) lost();
  }
  return std::nullopt;
}

void Connection::write_copy(std::string_view message) {
  if (PQputCopyData(connection_.get(), message.data(), static_cast<int>(message.size())) < 0 ||
      PQflush(connection_.get()) < 0) {
    lost();
  }
}

void Connection::end_copy() {
  if (PQputCopyEnd(connection_.get(), nullptr) <= 0) lost();
  finish_query(kNoTimeout);
}

void Connection::wait_for_input() {
  if (stop_.stop_requested()) throw Cancelled{};
  wait_for_descriptor(socket(), POLLIN, kStopCheckInterval);
}

int Connection::backend_pid() const { return PQbackendPID(connection_.get()); }

int Connection::socket() const { return PQsocket(connection_.get()); }

int Connection::server_version() const { return PQserverVersion(connection_.get()); }

std::string Connection::server_encoding() const {
  const char* const name = PQparameterStatus(connection_.get(), "server_encoding");
  return name != nullptr ? name : "";
}

std::string Connection::application_name() const {
  const char* const name = PQparameterStatus(connection_.get(), "application_name");
  return name != nullptr ? name : "";
}

void Connection::lost() const {
  const std::string_view message = PQerrorMessage(connection_.get());
  throw RetryError{
      fmt::format("lost the connection to PostgreSQL: {}", message.substr(0, message.find('\n')))};
}

Connection& BriefConnection::get() {
  if (!connection_) {
    connection_.emplace(endpoint_, Connection::Mode::Sql, stop_);
    opened_ = Clock::now();
  }
  return *connection_;
}

void BriefConnection::close_if_old(Instant now) {
  if (now - opened_ >= kBriefLifetime) close();
}

std::optional<std::string> connection_string_problem(const std::string& url) {
  const Options options{PQconninfoParse(url.c_str(), nullptr), PQconninfoFree};
  if (!options) return "is not a PostgreSQL URI or keyword string";
  // A password with a raw @ or / spills into the parts after it, which errors would then print.
  const bool is_uri = url.find("://") != std::string::npos;
  if (option_value(options, "host").find('@', 1) != std::string_view::npos ||
      option_value(options, "port").find_first_not_of("0123456789,") != std::string_view::npos ||
      (is_uri && option_value(options, "user").empty() && url.find('@') < url.find('?'))) {
    return "has a host or port that cannot be right";
  }
  return std::nullopt;
}

std::string address_of(const std::string& url) {
  const Options options{PQconninfoParse(url.c_str(), nullptr), PQconninfoFree};
  ensure(options != nullptr, "a connection string has been checked");
  return fmt::format("postgres://{}:{}/{}", option_value(options, "host"),
                     option_value(options, "port"), option_value(options, "dbname"));
}

std::string quote_literal(std::string_view text) {
  std::string quoted{'\''};
  for (const char c : text) quoted.append(c == '\'' ? 2 : 1, c);
  return quoted + '\'';
}

}  // namespace tidemark::postgres
