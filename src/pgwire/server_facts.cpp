#include "pgwire/server_facts.h"

namespace tidemark::postgres {

std::string quoted_role(Connection& sql) {
  return sql.query("SELECT quote_ident(current_user)").front().text(0);
}

bool is_standby(Connection& sql) { return sql.query("SELECT pg_is_in_recovery()").front().flag(0); }

// Some providers keep the control file's functions to themselves.
DatabaseId database_id(Connection& sql) {
  const Result here = sql.query(
      "SELECT oid, pg_postmaster_start_time(),"
      "       has_function_privilege('pg_control_system()', 'EXECUTE')"
      "  FROM pg_database WHERE datname = current_database()");
  DatabaseId id{"unknown", here.front().text(0), here.front().text(1)};
  if (here.front().flag(2))
    id.system_id = sql.query("SELECT system_identifier FROM pg_control_system()").front().text(0);
  return id;
}

}  // namespace tidemark::postgres
