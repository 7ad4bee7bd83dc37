#include "sinks/postgres/session_setup.h"

#include "os/log.h"
#include "pgwire/server_facts.h"
#include "sinks/postgres/privileges.h"

namespace tidemark::replica {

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
  if (fire_triggers || sql.query("SHOW session_replication_role").front().text(0) == "replica")
    return;
  try {
    sql.query("SET session_replication_role = replica");
  } catch (const postgres::SqlError& error) {
    if (error.sqlstate() != postgres::kInsufficientPrivilege) throw;
    log::warn_once("the destination's triggers and foreign keys stay on",
                   grant_of_replica_role(sql) + " or set fire_triggers = true");
  }
}

std::string grant_of_replica_role(postgres::Connection& sql) {
  if (sql.server_version() >= 150000)
    return fmt::format("GRANT SET ON PARAMETER session_replication_role TO {};", role_of(sql));
  return fmt::format("ALTER ROLE {} IN DATABASE {} SET session_replication_role = replica;",
                     role_of(sql),
                     sql.query("SELECT quote_ident(current_database())").front().text(0));
}

}  // namespace tidemark::replica
