#include "sinks/postgres/progress.h"

#include "os/log.h"
#include "os/process.h"
#include "sinks/postgres/privileges.h"
#include "sinks/postgres/target.h"
#include "sinks/postgres/writers.h"

namespace tidemark::replica {
namespace {

using postgres::Connection;

// The slot admits one reader, so a holder is a connection that its process has given up.
void lock_writer(Connection& sql, const std::string& writer) {
  const std::string key = "pg_catalog.hashtextextended($1, 0)";
  if (sql.query(fmt::format("SELECT pg_try_advisory_lock({})", key), {writer}).front().flag(0))
    return;
  log::info("ending an earlier connection of this sink");
  try {
    sql.query(fmt::format(
                  "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND "
                  "granted AND objsubid = 1"
                  " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                  " AND (classid::int8 << 32 | objid::int8) = {}",
                  key),
              {writer});
  } catch (const postgres::SqlError& error) {
    // The connection may be another role's, as when logins take turns. The server ends it in time.
    throw RetryError{"an earlier connection of this sink lingers: " + error.message()};
  }
  sql.query(fmt::format("SELECT pg_advisory_lock({})", key), {writer});
}

// False if the table is missing. Throws StopError if it exists and is no progress table.
bool find_progress_table(Connection& sql, const TableName& table) {
  const std::optional<Target> found = Target::find(sql, table);
  if (!found) return false;
  for (const char* const column : {"writer", "id", "position", "tables"}) {
    if (found->fields.contains(column)) continue;
    throw StopError{
        fmt::format("{} is not a progress table: it has no column {}", table.text(), column),
        "set progress_table to a name that is free"};
  }
  if (found->has_row_security) refuse_row_security(sql, table);
  return true;
}

std::string row_deletion(const TableName& table, const std::string& writer) {
  return fmt::format("DELETE FROM {} WHERE writer = {}; to have the tables loaded again",
                     table.sql(), postgres::quote_literal(writer));
}

StoredPosition read_position(std::string_view text, const TableName& table,
                             const std::string& writer) {
  return StoredPosition::parse(text, "the position in " + table.text(),
                               row_deletion(table, writer));
}

Claims read_claims(std::string_view text, const TableName& table, const std::string& writer) {
  if (auto claims = parse_claims(text)) return std::move(*claims);
  throw StopError{fmt::format("the list of tables in {} is damaged", table.text()),
                  row_deletion(table, writer)};
}

}  // namespace

Progress::Progress(Connection& sql, TableName table, std::string writer)
    : table_{std::move(table)}, writer_{std::move(writer)} {
  if (!find_progress_table(sql, table_)) create_table(sql);
  lock_writer(sql, writer_);
  // The commit also flushes whatever an earlier one left in doubt.
  const postgres::Result row =
      sql.query(fmt::format("INSERT INTO {} (writer, id) VALUES ($1, $2) ON CONFLICT (writer) DO "
                            "UPDATE SET writer = $1 RETURNING id, position, tables",
                            table_.sql()),
                {writer_, random_id()});
  read_row(row.front());
}

Progress Progress::peek(Connection& sql, const TableName& table, const std::string& writer) {
  const bool exists = find_progress_table(sql, table);
  require_privileges(sql, table, "SELECT, INSERT, UPDATE, DELETE");
  Progress progress{table, writer};
  progress.id_ = random_id();
  if (!exists) return progress;
  for (const postgres::ResultRow& row :
       sql.query(fmt::format("SELECT id, position, tables FROM {} WHERE writer = $1", table.sql()),
                 {writer}))
    progress.read_row(row);
  return progress;
}

void Progress::read_row(const postgres::ResultRow& row) {
  id_ = row.text(0);
  found_position_ = !row.is_null(1);
  if (found_position_) stored_ = read_position(row.text(1), table_, writer_);
  claims_ = read_claims(row.text(2), table_, writer_);
}

std::vector<std::string> Progress::writers_like(Connection& sql, const TableName& table,
                                                const std::string& prefix) {
  std::vector<std::string> writers;
  if (!find_progress_table(sql, table)) return writers;
  require_privileges(sql, table, "SELECT, DELETE");
  for (const postgres::ResultRow& row :
       sql.query(fmt::format("SELECT writer FROM {} WHERE starts_with(writer, $1)", table.sql()),
                 {prefix}))
    writers.push_back(row.text(0));
  return writers;
}

std::optional<Progress::Row> Progress::row_to_inherit(Connection& sql, const TableName& table,
                                                      const std::string& id,
                                                      const std::string& heir) {
  if (!find_progress_table(sql, table)) return std::nullopt;
  const postgres::Result found =
      sql.query(fmt::format("SELECT writer, tables FROM {0} WHERE id = $1"
                            "   AND NOT EXISTS (SELECT FROM {0} WHERE writer = $2)",
                            table.sql()),
                {id, heir});
  if (found.empty()) return std::nullopt;
  return Row{found.front().text(0), parse_claims(found.front().text(1)).value_or(Claims{})};
}

void Progress::rename(Connection& sql, const TableName& table, const std::string& from,
                      const std::string& to) {
  lock_writer(sql, from);
  sql.query("BEGIN");
  sql.query(fmt::format("UPDATE {} SET writer = $2 WHERE writer = $1", table.sql()), {from, to});
  rename_in_register(sql, table, from, to);
  sql.query("COMMIT");
  sql.query("SELECT pg_advisory_unlock(pg_catalog.hashtextextended($1, 0))", {from});
}

void Progress::drop(Connection& sql, const TableName& table, const std::string& writer) {
  lock_writer(sql, writer);
  sql.query("BEGIN");
  for (const postgres::ResultRow& row : sql.query(
           fmt::format("DELETE FROM {} WHERE writer = $1 RETURNING tables", table.sql()), {writer}))
    register_writer(sql, table, writer, parse_claims(row.text(0)).value_or(Claims{}), true);
  sql.query("COMMIT");
}

void Progress::create_table(Connection& sql) const {
  try {
    create_schema_if_missing(sql, table_.schema);
    // Its position changes with every commit, so it leaves room for updates in place.
    sql.query(
        fmt::format("CREATE TABLE {} (writer text PRIMARY KEY, id text NOT NULL, position text, "
                    "tables jsonb) WITH (fillfactor = 20)",
                    table_.sql()));
  } catch (const postgres::SqlError& error) {
    if (error.sqlstate() != postgres::kInsufficientPrivilege) throw;
    throw StopError{fmt::format("cannot create {}: {}", table_.text(), error.message()),
                    "set progress_table to a name in a schema where this role may create tables"};
  }
}

SinkStatus Progress::status() const {
  if (!found_position_) return {.incarnation = id_, .contents = SinkStatus::Contents::Empty};
  return {.incarnation = id_,
          .contents = SinkStatus::Contents::NotEmpty,
          .epoch = stored_.epoch,
          .position = stored_.position};
}

TableStatus Progress::status_of(const std::string& name, Oid oid) const {
  const auto claim = claims_.find(name);
  if (claim == claims_.end() || claim->second.oid != oid || oid == 0) return {.lost = true};
  return {.mark = claim->second.mark};
}

void Progress::give_up(const std::string& name) {
  claims_[name] = {};
  unsaved_claims_.insert(name);
}

void Progress::check(Connection& sql) const {
  const postgres::Result row = sql.query(
      fmt::format("SELECT FROM {} WHERE writer = $1 AND id = $2", table_.sql()), {writer_, id_});
  if (row.empty()) throw RetryError{fmt::format("our row of {} is gone", table_.text())};
}

void Progress::claim(const TableName& name, const Claim& claim) {
  if (std::exchange(claims_[name.text()], claim) != claim) unsaved_claims_.insert(name.text());
}

Claim& Progress::amend(const TableName& name) {
  unsaved_claims_.insert(name.text());
  return claims_.at(name.text());
}

void Progress::enter_register(Connection& sql) const {
  register_writer(sql, table_, writer_, claims_, false);
}

void Progress::save(postgres::StatementQueue& queue) {
  queue.bind(writer_);
  queue.bind(stored_.text());
  Claims changed;
  for (const std::string& name : std::exchange(unsaved_claims_, {}))
    changed[name] = claims_.at(name);
  queue.bind(changed.empty() ? std::nullopt : std::optional{claims_text(changed)});
  queue.add(fmt::format("UPDATE {} SET position = $2, tables = coalesce(tables || $3::jsonb, $3, "
                        "tables) WHERE writer = $1",
                        table_.sql()),
            true);
}

}  // namespace tidemark::replica
