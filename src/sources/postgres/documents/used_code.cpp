#include "sources/postgres/documents/used_code.h"

namespace tidemark::postgres {
namespace {

constexpr const char* kDigestQuery = R"(
  WITH RECURSIVE code (id, dependent, name) AS MATERIALIZED (
    SELECT oid, oid, proname FROM pg_proc p WHERE oid >= 16384 AND NOT EXISTS (
      SELECT FROM pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e')
    UNION ALL
    SELECT c.oid, r.oid, relname FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class
     WHERE r.oid >= 16384 AND relkind = 'v' AND rulename = '_RETURN'),
  used (id, dependent, body) AS (
    SELECT 0::oid, 0::oid, lower($1::text) COLLATE "C"
    UNION
    SELECT code.id, code.dependent,
           coalesce((SELECT lower(prosrc) FROM pg_proc WHERE oid = code.id), '')
      FROM used, code
     WHERE CASE WHEN strpos(body, lower(name)) > 0
                THEN body ~ ('(^|\W)' || regexp_replace(lower(name), '\W', '.', 'g') || '(\W|$)')
                ELSE false END
        OR (used.dependent, code.id) IN (SELECT objid, refobjid FROM pg_depend
             WHERE classid IN ('pg_proc'::regclass, 'pg_rewrite'::regclass) AND objid >= 16384))
  SELECT md5(coalesce(string_agg(md5(concat(prosrc, prosqlbody, proargdefaults, proisstrict,
                                            proconfig, ev_action)), '' ORDER BY id), ''))
    FROM used LEFT JOIN pg_proc p ON p.oid = id LEFT JOIN pg_rewrite r ON r.oid = dependent
   WHERE id <> 0)";

}  // namespace

std::string digest_of_used_code(Connection& sql, const std::string& query) {
  return sql.query(kDigestQuery, {query}).front().text(0);
}

}  // namespace tidemark::postgres
