#include "sinks/postgres/progress.h"

#include "core/text.h"
#include "format/json_text.h"
#include "os/log.h"
#include "os/process.h"

namespace tidemark::replica {

using postgres::Connection;

Progress::Progress(Connection& sql, const TableName& table, std::string writer)
    : table_{table.sql()}, writer_{std::move(writer)} {
  create_table(sql, table);
  lock(sql);
  // The commit also flushes whatever an earlier one left in doubt.
  const postgres::Result row =
      sql.query(fmt::format("INSERT INTO {} (writer, id) VALUES ($1, $2) ON CONFLICT (writer) DO "
                            "UPDATE SET writer = $1 RETURNING id, position",
                            table_),
                {writer_, random_id()});
  id_ = row.front().text(0);
  found_position_ = !row.front().is_null(1);
  if (found_position_) {
    stored_ = StoredPosition::parse(row.front().text(1), "the position in " + table.text(),
                                    "delete its row to have the tables loaded again");
  }
  for (const postgres::ResultRow& claim :
       sql.query(fmt::format("SELECT key, value ->> 'oid', value ->> 'mark' FROM {}, "
                             "jsonb_each(tables) WHERE writer = $1",
                             table_),
                 {writer_})) {
    claims_[claim.text(0)] = {claim.oid(1), Position::parse(claim.text(2))};
  }
}

void Progress::create_table(Connection& sql, const TableName& table) const {
  const postgres::Result missing =
      sql.query("SELECT to_regnamespace($1) IS NULL, to_regclass($2) IS NULL",
                {quote_identifier(table.schema), table_});
  if (!missing.front().flag(1)) return;
  try {
    if (missing.front().flag(0)) sql.query("CREATE SCHEMA " + quote_identifier(table.schema));
    // Its position changes with every commit, so it leaves room for updates in place.
    sql.query(
        fmt::format("CREATE TABLE {} (writer text PRIMARY KEY, id text NOT NULL, position text, "
                    "tables jsonb) WITH (fillfactor = 20)",
                    table_));
  } catch (const postgres::SqlError& error) {
    // Another pipeline may be creating it too.
    if (error.sqlstate() != postgres::kInsufficientPrivilege) throw RetryError{error.message()};
    throw StopError{fmt::format("cannot create {}: {}", table.text(), error.message()),
                    "set progress_table to a name in a schema where this role may create tables"};
  }
}

// The slot admits one reader, so a holder is a connection that its process has given up.
void Progress::lock(Connection& sql) const {
  const std::string key = "pg_catalog.hashtextextended($1, 0)";
  if (sql.query(fmt::format("SELECT pg_try_advisory_lock({})", key), {writer_}).front().flag(0))
    return;
  log::info("ending an earlier connection of this sink");
  sql.query(
      fmt::format("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND "
                  "granted AND objsubid = 1"
                  " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                  " AND (classid::int8 << 32 | objid::int8) = {}",
                  key),
      {writer_});
  sql.query(fmt::format("SELECT pg_advisory_lock({})", key), {writer_});
}

SinkStatus Progress::status() const {
  if (!found_position_) return {.incarnation = id_, .contents = SinkStatus::Contents::Empty};
  return {.incarnation = id_,
          .contents = SinkStatus::Contents::NotEmpty,
          .epoch = stored_.epoch,
          .position = stored_.position};
}

TableStatus Progress::status_of(const TableName& name, Oid oid) const {
  const auto claim = claims_.find(name.text());
  if (claim == claims_.end() || claim->second.oid != oid)
    return {.lost = true, .variant = name.text()};
  return {.variant = name.text(), .mark = claim->second.mark};
}

void Progress::check(Connection& sql) const {
  const postgres::Result row = sql.query(
      fmt::format("SELECT FROM {} WHERE writer = $1 AND id = $2", table_), {writer_, id_});
  if (row.empty()) throw RetryError{fmt::format("our row of {} is gone", table_)};
}

void Progress::claim(const TableName& name, Oid oid) {
  Claim& claim = claims_[name.text()];
  if (claim.oid == oid) return;
  claim = {oid};
  claims_changed_ = true;
}

void Progress::loaded(const TableName& name, Position mark) {
  claims_[name.text()].mark = mark;
  claims_changed_ = true;
}

void Progress::save(postgres::StatementQueue& queue) {
  std::vector<std::string> claims;
  if (std::exchange(claims_changed_, false)) {
    for (const auto& [name, claim] : claims_) {
      claims.push_back(fmt::format(R"({}:{{"oid":{},"mark":{}}})", json_string(name), claim.oid,
                                   claim.mark ? json_string(claim.mark->text()) : "null"));
    }
  }
  const std::string tables = fmt::format("{{{}}}", join(claims));
  queue.bind(writer_);
  queue.bind(stored_.text());
  queue.bind(claims.empty() ? std::nullopt : std::optional<std::string_view>{tables});
  queue.add(
      fmt::format(
          "UPDATE {} SET position = $2, tables = coalesce($3::jsonb, tables) WHERE writer = $1",
          table_),
      true);
}

}  // namespace tidemark::replica
