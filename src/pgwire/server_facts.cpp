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

// The CASE has the locale set before the cast, which is not folded because it is only stable.
int own_money_digits(Connection& sql) {
  const Result own = sql.query(
      "SELECT scale((CASE WHEN set_config(name, reset_val, true) IS NOT NULL"
      "                   THEN '0'::money END)::numeric)"
      "  FROM pg_settings WHERE name = 'lc_monetary'");
  sql.query("SELECT set_config('lc_monetary', 'C', true)");
  return own.front().number<int>(0);
}

}  // namespace tidemark::postgres
