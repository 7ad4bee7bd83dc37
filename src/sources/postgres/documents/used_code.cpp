#include "sources/postgres/documents/used_code.h"

namespace tidemark::postgres {
namespace {

// Its second and third parameters are the patterns by which a text is taken to use a function and
// a view.
constexpr std::string_view kUsedCode = R"(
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
                THEN body ~ format(CASE WHEN code.id = code.dependent THEN $2 ELSE $3 END::text,
                                   regexp_replace(lower(name), '\W', '.', 'g'))
                ELSE false END
        OR (used.dependent, code.id) IN (SELECT objid, refobjid FROM pg_depend
             WHERE classid IN ('pg_proc'::regclass, 'pg_rewrite'::regclass) AND objid >= 16384)))";

constexpr const char* kDigest = R"(
  SELECT md5(coalesce(string_agg(md5(concat(prosrc, prosqlbody, proargdefaults, proisstrict,
                                            proconfig, ev_action)), '' ORDER BY id), ''))
    FROM used LEFT JOIN pg_proc p ON p.oid = id LEFT JOIN pg_rewrite r ON r.oid = dependent
   WHERE id <> 0)";

// The catalog knows the tables of a view, and of a function in BEGIN ATOMIC. In any other body, a
// table counts if its name follows FROM or JOIN, or a list of tables that does.
constexpr const char* kTables = R"re(,
  named AS MATERIALIZED (
    SELECT parts[1] AS nspname, parts[2] AS relname
      FROM used,
           regexp_matches(regexp_replace(replace(body, '"', ''), '\m(join|from)(\s+only)?\M', '; from', 'g'),
                          '\mfrom\s+((?:[\w.$]+(?:\s+as)?(?:\s+\w+)?\s*,\s*)*[\w.$]+)',
                          'g') AS list,
           regexp_matches(list[1], '(?:^|,\s*)(?:([\w$]+)\.)?([\w$]+)', 'g') AS parts
     WHERE id <> 0)
  SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
   WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'm', 'f') AND NOT relispartition
     AND (c.oid IN (SELECT refobjid FROM pg_depend JOIN used ON objid = dependent
                     WHERE refclassid = 'pg_class'::regclass
                       AND classid IN ('pg_proc'::regclass, 'pg_rewrite'::regclass))
          OR EXISTS (SELECT FROM named WHERE named.relname = lower(c.relname)
                        AND coalesce(named.nspname = lower(n.nspname), pg_table_is_visible(c.oid))))
   ORDER BY 1, 2)re";

}  // namespace

std::string digest_of_used_code(Connection& sql, const std::string& query) {
  const std::string any_word = R"((^|\W)%s(\W|$))";
  return sql.query(std::string{kUsedCode} + kDigest, {query, any_word, any_word}).front().text(0);
}

std::vector<TableName> tables_in_used_code(Connection& sql, const std::string& query) {
  std::vector<TableName> tables;
  const Result found =
      sql.query(std::string{kUsedCode} + kTables,
                {query, R"((^|\W)%s"?\s*\()", R"(\m(from|join)\s+(\S+\.)?"?%s(\W|$))"});
  for (const ResultRow& row : found) tables.push_back({row.text(0), row.text(1)});
  return tables;
}

}  // namespace tidemark::postgres
