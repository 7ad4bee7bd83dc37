#include "sinks/postgres/privileges.h"

#include <fmt/core.h>

namespace tidemark::replica {
namespace {

// Each row is one thing to be granted.
constexpr const char* kMissingGrantsQuery = R"(
  SELECT needed
    FROM (SELECT) AS here LEFT JOIN pg_namespace n ON nspname = $1::name
    LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = $2::name,
    LATERAL (VALUES
      (n.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE'),
       'CREATE ON DATABASE ' || quote_ident(current_database())),
      (c.oid IS NULL
         AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE')),
       'USAGE, CREATE ON SCHEMA ' || quote_ident(nspname)),
      (c.oid IS NOT NULL AND NOT has_schema_privilege(n.oid, 'USAGE'),
       'USAGE ON SCHEMA ' || quote_ident(nspname)),
      (EXISTS (SELECT FROM unnest(string_to_array($4, ', ')) AS p
                WHERE NOT has_table_privilege(c.oid, p)),
       $4 || ' ON ' || $3)) AS grants (is_missing, needed)
   WHERE is_missing)";

}  // namespace

std::string role_of(postgres::Connection& sql) {
  return sql.query("SELECT quote_ident(current_user)").front().text(0);
}

void require_privileges(postgres::Connection& sql, const TableName& name,
                        const std::string& privileges) {
  const postgres::Result missing =
      sql.query(kMissingGrantsQuery, {name.schema, name.table, name.sql(), privileges});
  if (missing.empty()) return;
  const std::string role = role_of(sql);
  std::string fix;
  for (const postgres::ResultRow& grant : missing)
    fix += fmt::format("{}GRANT {} TO {};", fix.empty() ? "" : " ", grant.text(0), role);
  throw StopError{fmt::format("role {} may not write {}", role, name.text()), fix};
}

void refuse_closed_type(postgres::Connection& sql, const std::string& type,
                        const std::string& schema) {
  const std::string role = role_of(sql);
  throw StopError{fmt::format("role {} may not use type {} at the destination", role, type),
                  fmt::format("GRANT USAGE ON SCHEMA {} TO {};", schema, role)};
}

void refuse_row_security(postgres::Connection& sql, const TableName& name) {
  const std::string role = role_of(sql);
  throw StopError{fmt::format("row security on {} could hide rows from role {} at the destination",
                              name.text(), role),
                  fmt::format("ALTER ROLE {} BYPASSRLS;", role)};
}

}  // namespace tidemark::replica
