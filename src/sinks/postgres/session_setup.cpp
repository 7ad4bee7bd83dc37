#include "sinks/postgres/session_setup.h"

#include "core/digest.h"
#include "core/text.h"
#include "os/log.h"
#include "postgres/server.h"

namespace tidemark::replica {

using postgres::SqlError;

void prepare_session(postgres::Connection& sql, bool fire_triggers) {
  if (postgres::is_standby(sql)) throw RetryError{"the destination is a standby"};
  // Triggers and defaults may count on the role's own path.
  sql.query("RESET search_path");
  sql.query(
      "SELECT set_config('synchronous_commit', 'local', false) WHERE "
      "current_setting('synchronous_commit') = 'off'");
  // Every statement finds its rows by key, and a plan made while a table was empty would go on
  // scanning it.
  sql.query("SET enable_seqscan = off");
  if (fire_triggers) return;
  try {
    sql.query("SET session_replication_role = replica");
  } catch (const SqlError& error) {
    if (error.sqlstate() != postgres::kInsufficientPrivilege) throw;
    log::warn_once(
        "the destination's triggers and foreign keys stay on, and a load may trip them. Fix: GRANT "
        "SET ON PARAMETER session_replication_role to the sink's role, or set fire_triggers = "
        "true");
  }
}

std::string origin_prefix(const DatabaseId& database) {
  return fmt::format("tidemark_{}_", database.name());
}

void set_origin(postgres::Connection& sql, const DatabaseId& source, const std::string& writer,
                bool may_be_two_way) {
  // An origin serves one connection in the whole cluster.
  const std::string here = sql.query("SELECT current_database()").front().text(0);
  const std::string name = origin_prefix(source) + hex(sha256(here + ' ' + writer)).substr(0, 8);
  try {
    sql.query("SELECT pg_replication_origin_create($1) WHERE pg_replication_origin_oid($1) IS NULL",
              {name});
    sql.query("SELECT pg_replication_origin_session_setup($1)", {name});
  } catch (const SqlError& error) {
    if (!may_be_two_way) return;
    log::warn_once(
        fmt::format("writing without a replication origin, so a pipeline in the other direction "
                    "would loop: {}. If there is none, set two_way = false",
                    error.message()));
  }
}

}  // namespace tidemark::replica
