#include "state/state_table.h"

#include <ctime>

#include "os/log.h"
#include "os/process.h"
#include "os/wait.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using postgres::Connection;

constexpr Duration kHeartbeat = 500ms;
constexpr Duration kLease = 2500ms;
constexpr Duration kGrace = 3500ms;
constexpr Duration kAnswerTimeout = 5s;
constexpr const char* kHolderItem = "holder";
constexpr const char* kTryLock = "SELECT pg_try_advisory_lock(hashtextextended($1, 0))";

// Unlike Clock, it counts the time that the machine was suspended.
Duration time_since_boot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
}

const StateTableConfig& place_in(const Config& config) {
  if (!config.state_table) broken_invariant("the config names a table for the state");
  return *config.state_table;
}

bool table_exists(Connection& sql, const TableName& table) {
  return !sql.query(
                 "SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = "
                 "$1 AND relname = $2",
                 {table.schema, table.table})
              .empty();
}

std::string select_item(const TableName& table) {
  return fmt::format(
      "SELECT value, (extract(epoch FROM saved_at) * 1000000)::int8 FROM {} WHERE pipeline = $1 "
      "AND item = $2",
      table.sql());
}

std::optional<StateTable::Item> item_in(const postgres::Result& result) {
  if (result.empty()) return std::nullopt;
  return StateTable::Item{result.front().text(0),
                          Timestamp{Timestamp::duration{result.front().number<std::int64_t>(1)}}};
}

}  // namespace

StateTable::StateTable(const Config& config)
    : config_{config},
      place_{place_in(config)},
      instance_{random_id()},
      heartbeat_{[this](const std::stop_token& stop) { keep_alive(stop); }} {}

StateTable::~StateTable() {
  heartbeat_ = {};
  try {
    if (sql_ && good_until_.load() != Duration{}) remove(kHolderItem);
  } catch (const std::exception& error) {
    log::write(log::Level::Debug, error.what());
  }
}

void StateTable::check(const Config& config, Connection& sql) {
  const TableName& table = place_in(config).table;
  const postgres::Result facts = sql.query(
      "SELECT pg_is_in_recovery(), quote_ident(current_user), quote_ident(current_database()),"
      " has_database_privilege(current_database(), 'CREATE'), n.oid IS NOT NULL,"
      " has_schema_privilege(n.oid, 'USAGE') AND CASE WHEN c.oid IS NULL THEN "
      "has_schema_privilege(n.oid, 'CREATE') ELSE"
      "  (SELECT bool_and(has_table_privilege(c.oid, p)) FROM "
      "unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS p) END"
      " FROM (SELECT) AS here LEFT JOIN pg_namespace n ON nspname = $1 LEFT JOIN pg_class c ON "
      "relnamespace = n.oid AND relname = $2",
      {table.schema, table.table});
  const postgres::ResultRow row = facts.front();
  if (row.flag(0) && (!place_in(config).is_source || config.source.failover))
    throw RetryError{"the server that keeps the state is a standby"};
  if (row.flag(0))
    throw StopError{"the source is a standby, which cannot keep the state",
                    "set store under [state] to the primary's URL, or another PostgreSQL's"};
  if (row.flag(row.flag(4) ? 5 : 3)) return;
  const std::string schema = quote_identifier(table.schema);
  throw StopError{fmt::format("role {} may not keep the state in {}", row.text(1), table.text()),
                  row.flag(4)
                      ? fmt::format("GRANT USAGE, CREATE ON SCHEMA {0} TO {1}; GRANT SELECT, "
                                    "INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {0} TO {1};",
                                    schema, row.text(1))
                      : fmt::format("CREATE SCHEMA {} AUTHORIZATION {};", schema, row.text(1))};
}

void StateTable::prepare(Connection& sql) const {
  sql.query(
      "SELECT set_config('synchronous_commit', 'local', false) WHERE "
      "current_setting('synchronous_commit') = 'off'");
  if (table_exists(sql, place_.table)) return;
  try {
    if (sql.query("SELECT FROM pg_namespace WHERE nspname = $1", {place_.table.schema}).empty()) {
      sql.query("CREATE SCHEMA " + quote_identifier(place_.table.schema));
    }
    sql.query(
        fmt::format("CREATE TABLE {} (pipeline text, item text, value text NOT NULL, saved_at "
                    "timestamptz NOT NULL, PRIMARY KEY (pipeline, item))",
                    place_.table.sql()));
  } catch (const postgres::SqlError& error) {
    // Another pipeline may be creating it too.
    throw RetryError{error.message()};
  }
}

bool StateTable::try_to_claim(const std::stop_token& stop) {
  auto sql = std::make_unique<Connection>(place_.endpoint, Connection::Mode::Sql, stop);
  check(config_, *sql);
  sql->query("SET idle_session_timeout = '4s'");
  // Not for long on one connection, since a smart shutdown waits for it.
  const Instant deadline = Clock::now() + 2s;
  while (
      !sql->query(kTryLock, {fmt::format("tidemark state {} {}", place_.table.sql(), config_.name)})
           .front()
           .flag(0)) {
    if (Clock::now() >= deadline) return false;
    sleep_or_cancel(200ms, stop);
  }
  prepare(*sql);
  const std::optional<Item> last = peek(config_, *sql, kHolderItem);
  const bool was_ours = last && last->text == instance_;
  // A holder that dies during this wait leaves the old name, so that its successor waits too.
  for (const Instant safe = Clock::now() + kGrace; last && !was_ours && Clock::now() < safe;
       sql->query("SELECT")) {
    sleep_or_cancel(std::min(kHeartbeat, safe - Clock::now()), stop);
  }
  // Shutdown still saves state on this connection, so a stop must not cancel it.
  sql->stop_on({});
  {
    const std::scoped_lock lock{mutex_};
    sql_ = std::move(sql);
  }
  if (was_ours) return true;
  claim_ = std::max(claim_, last ? Claim::TakenOver : Claim::Handed);
  try {
    write(kHolderItem, instance_);
  } catch (...) {
    const std::scoped_lock lock{mutex_};
    lose("it could not be recorded");
    throw;
  }
  return true;
}

bool StateTable::holds_lease() {
  if (time_since_boot() < good_until_.load()) return true;
  const std::scoped_lock lock{mutex_};
  try {
    while (time_since_boot() >= good_until_.load()) ask("SELECT");
    return true;
  } catch (const RetryError&) {
    return false;
  }
}

postgres::Result StateTable::ask(const std::string& statement,
                                 const std::vector<std::string>& parameters) {
  if (!sql_) throw RetryError{"this instance has lost its lease"};
  try {
    const Duration sent = time_since_boot();
    postgres::Result result = sql_->query(statement, parameters, kAnswerTimeout);
    good_until_ = sent + kLease;
    return result;
  } catch (const RetryError& error) {
    lose(error.what());
    throw;
  }
}

void StateTable::lose(std::string_view why) {
  if (sql_) log::warning("this instance has lost its lease: {}", why);
  good_until_ = Duration{};
  sql_.reset();
}

void StateTable::keep_alive(const std::stop_token& stop) {
  for (unsigned beat = 1; sleep_unless_stopped(kHeartbeat, stop); ++beat) {
    try {
      {
        const std::scoped_lock lock{mutex_};
        ask("SELECT");
      }
      // A smart shutdown waits for our connection, and tells only newcomers.
      if (beat % 10 == 0) const Connection probe{place_.endpoint, Connection::Mode::Sql, stop};
    } catch (const postgres::NotAcceptingConnections& error) {
      const std::scoped_lock lock{mutex_};
      lose(error.what());
    } catch (const std::exception& error) {
      log::write(log::Level::Debug, error.what());
    }
  }
}

std::optional<StateTable::Item> StateTable::peek(const Config& config, Connection& sql,
                                                 const std::string& item) {
  const TableName& table = place_in(config).table;
  return table_exists(sql, table) ? item_in(sql.query(select_item(table), {config.name, item}))
                                  : std::nullopt;
}

std::optional<StateTable::Item> StateTable::read(const std::string& item) {
  const std::scoped_lock lock{mutex_};
  return item_in(ask(select_item(place_.table), {config_.name, item}));
}

void StateTable::write(const std::string& item, const std::string& text) {
  {
    const std::scoped_lock lock{mutex_};
    ask(fmt::format("INSERT INTO {} VALUES ($1, $2, $3, now()) ON CONFLICT (pipeline, item) DO "
                    "UPDATE SET value = $3, saved_at = now()",
                    place_.table.sql()),
        {config_.name, item, text});
  }
  if (config_.source.failover) wait_for_standbys();
}

void StateTable::remove(const std::optional<std::string>& item) {
  const std::scoped_lock lock{mutex_};
  ask(fmt::format("DELETE FROM {} WHERE pipeline = $1 AND $2 IN (item, '')", place_.table.sql()),
      {config_.name, item.value_or("")});
}

// The stream never runs ahead of these standbys. Nor may what we do on the strength of the state,
// or a promotion would bring back an older one.
void StateTable::wait_for_standbys() {
  constexpr const char* kBehind =
      "SELECT slot_name FROM pg_replication_slots WHERE coalesce(restart_lsn, '0/0') < $1 AND "
      "slot_name = ANY"
      " (regexp_split_to_array(lower(current_setting('synchronized_standby_slots', true)), "
      "'[\\s,\"]+'))";
  const auto query = [this](const char* statement, const std::vector<std::string>& parameters) {
    const std::scoped_lock lock{mutex_};
    return ask(statement, parameters);
  };
  const std::string written = query("SELECT pg_current_wal_flush_lsn()", {}).front().text(0);
  for (const Instant deadline = Clock::now() + kAnswerTimeout;; std::this_thread::sleep_for(2ms)) {
    const postgres::Result behind = query(kBehind, {written});
    if (behind.empty()) return;
    if (Clock::now() >= deadline)
      throw RetryError{
          fmt::format("the standby of slot {} has not received the state", behind.front().text(0))};
  }
}

}  // namespace tidemark
