#include "pgwire/definition_reader.h"

#include <fmt/core.h>

#include <array>

namespace tidemark::postgres {
namespace {

using Kind = Definition::Kind;

constexpr std::string_view kUsersOwn = R"sql(
  WITH extended AS MATERIALIZED (SELECT objid FROM pg_depend WHERE deptype = 'e'),
  spaces AS (SELECT oid, nspname FROM pg_namespace
              WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'),
  types AS (SELECT t.*, t.oid::regtype AS name FROM pg_type t JOIN spaces n ON n.oid = typnamespace
             WHERE t.oid NOT IN (TABLE extended)),
  relations AS (SELECT c.*, nspname, c.oid::regclass AS name FROM pg_class c
                  JOIN spaces n ON n.oid = relnamespace WHERE c.oid NOT IN (TABLE extended)),
  tables AS (SELECT t.*, n.nspname AS root_schema, r.relname AS root
               FROM relations t
               JOIN pg_class r ON r.oid = CASE WHEN t.relispartition THEN pg_partition_root(t.oid)::oid
                                               ELSE t.oid END
               JOIN pg_namespace n ON n.oid = r.relnamespace
              WHERE t.relkind IN ('r', 'p', 'm', 'v')),
  columns AS (SELECT root_schema, root, name, relispartition, a.*,
                     format('%s.%I', name, attname) AS title,
                     format('ALTER TABLE %s ALTER %I', name, attname) AS alter_it,
                     format_type(atttypid, atttypmod) ||
                       CASE WHEN attcollation = typcollation THEN ''
                            ELSE ' COLLATE ' || attcollation::regcollation END AS declared,
                     pg_get_expr(adbin, CASE attgenerated WHEN '' THEN 0 ELSE adrelid END) AS value
                FROM tables t JOIN pg_attribute a ON attrelid = t.oid
                JOIN pg_type y ON y.oid = atttypid
                LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
               WHERE relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped),
  generations AS (SELECT *, format(' GENERATED ALWAYS AS (%s) %s', value,
                              CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) AS clause
                    FROM columns WHERE attgenerated <> ''),
  sequences AS (SELECT s.name, seqtypid, deptype, refobjid, refobjsubid,
                       format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE',
                              seqincrement, seqmin, seqmax, seqstart, seqcache,
                              CASE WHEN NOT seqcycle THEN 'NO ' END) AS options
                  FROM relations s JOIN pg_sequence ON seqrelid = s.oid
                  LEFT JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = s.oid
                        AND refobjsubid > 0 AND deptype IN ('a', 'i')),
  indexes AS (SELECT i.*, root_schema, root, name,
                     (SELECT string_agg('"' || replace(attname, '"', '""') || '"', ', '
                                        ORDER BY attname COLLATE "C")
                        FROM pg_attribute WHERE attrelid = indrelid AND NOT relispartition
                         AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) AND indisunique
                         AND indimmediate AND indpred IS NULL AND indexprs IS NULL) AS unique_in
                FROM tables t JOIN pg_index i ON indrelid = t.oid),
  constraints AS (SELECT contype, conindid, conname, name, root_schema, root,
                         format('constraint %I of %s', conname, name) AS title,
                         format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname,
                                pg_get_constraintdef(k.oid)) AS add_it,
                         format('ALTER TABLE %s DROP CONSTRAINT %I', name, conname) AS drop_it
                    FROM tables t JOIN pg_constraint k ON conrelid = t.oid
                   WHERE conparentid = 0 AND NOT (relispartition AND coninhcount > 0))
)sql";

// Each gives the members of a Definition after its kind, in order.
constexpr std::array<std::pair<Kind, std::string_view>, 20> kQueries{{
    {Kind::Schema, R"sql(
      SELECT '', '', format('schema %I', nspname), format('CREATE SCHEMA %I', nspname), '', ''
        FROM spaces WHERE oid NOT IN (TABLE extended))sql"},
    {Kind::Extension, R"sql(
      SELECT '', '', format('extension %I', extname),
             format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s CASCADE', extname,
                    extnamespace::regnamespace), '', '' FROM pg_extension ORDER BY oid)sql"},
    {Kind::Type, R"sql(
      SELECT '', '', 'type ' || name, CASE typtype
               WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', name,
                 (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
                    FROM pg_enum WHERE enumtypid = t.oid))
               WHEN 'd' THEN format('CREATE DOMAIN %s AS %s%s', name,
                 format_type(typbasetype, typtypmod),
                 (SELECT ' COLLATE ' || t.typcollation::regcollation FROM pg_type base
                   WHERE base.oid = t.typbasetype AND base.typcollation <> t.typcollation))
               WHEN 'r' THEN (SELECT format('CREATE TYPE %s AS RANGE (subtype = %s%s)', name,
                   rngsubtype::regtype, ', subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc)
                 FROM pg_range WHERE rngtypid = t.oid)
               ELSE format('CREATE TYPE %s AS (%s)', name,
                 (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', '
                                    ORDER BY attnum)
                    FROM pg_attribute WHERE attrelid = typrelid AND NOT attisdropped)) END, '', ''
        FROM types t WHERE typtype IN ('e', 'd', 'r')
          OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c') ORDER BY oid)sql"},
    {Kind::Function, R"sql(
      SELECT '', '', 'function ' || p.oid::regprocedure, pg_get_functiondef(p.oid),
             'DROP ROUTINE ' || p.oid::regprocedure, ''
        FROM pg_proc p JOIN spaces n ON n.oid = pronamespace
       WHERE prokind IN ('f', 'p') AND p.oid NOT IN (TABLE extended)
         AND NOT EXISTS (SELECT FROM pg_depend
                          WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'i')
       ORDER BY p.oid)sql"},
    {Kind::Sequence, R"sql(
      SELECT '', '', 'sequence ' || name,
             format('CREATE SEQUENCE %s AS %s %s', name, seqtypid::regtype, options),
             'DROP SEQUENCE ' || name, ''
        FROM sequences WHERE deptype IS DISTINCT FROM 'i')sql"},
    {Kind::Option, R"sql(
      SELECT '', '', 'the options of sequence ' || name,
             format('ALTER SEQUENCE %s AS %s %s', name, seqtypid::regtype, options), '',
             'sequence ' || name
        FROM sequences WHERE deptype IS DISTINCT FROM 'i'
      UNION ALL
      SELECT '', '', 'the default of type ' || name, format('ALTER DOMAIN %s %s', name,
             coalesce('SET DEFAULT ' || pg_get_expr(typdefaultbin, 0), 'DROP DEFAULT')), '',
             'type ' || name
        FROM types WHERE typtype = 'd'
      UNION ALL
      SELECT '', '', 'the ban on function ' || p.oid::regprocedure,
             format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', p.oid::regprocedure), '',
             'function ' || p.oid::regprocedure
        FROM pg_proc p JOIN spaces n ON n.oid = pronamespace
       WHERE prosecdef AND p.oid NOT IN (TABLE extended)
         AND NOT has_function_privilege('public', p.oid, 'EXECUTE'))sql"},
    {Kind::Column, R"sql(
      SELECT root_schema, root, 'column ' || title, declared, '', attname FROM columns
       WHERE NOT relispartition ORDER BY attrelid, attnum)sql"},
    {Kind::Generation, R"sql(
      SELECT root_schema, root, 'the expression of ' || title,
             format('ALTER TABLE %s ADD %I %s%s', name, attname, declared, clause),
             format('ALTER TABLE %s DROP %I', name, attname), attname
        FROM generations WHERE NOT relispartition)sql"},
    {Kind::Default, R"sql(
      SELECT root_schema, root, 'the default of ' || title, alter_it || ' SET DEFAULT ' || value,
             alter_it || ' DROP DEFAULT', attname
        FROM columns WHERE value IS NOT NULL AND attgenerated = '' AND NOT relispartition)sql"},
    {Kind::NotNull, R"sql(
      SELECT root_schema, root, 'NOT NULL on ' || title, alter_it || ' SET NOT NULL',
             alter_it || ' DROP NOT NULL', attname
        FROM columns c WHERE attnotnull AND NOT (relispartition AND EXISTS (
          SELECT FROM pg_inherits JOIN pg_attribute above ON above.attrelid = inhparent
           WHERE inhrelid = c.attrelid AND above.attname = c.attname AND above.attnotnull)))sql"},
    {Kind::Check, R"sql(
      SELECT root_schema, root, title, add_it, drop_it, '' FROM constraints WHERE contype = 'c')sql"},
    {Kind::Key, R"sql(
      SELECT k.root_schema, k.root, title, add_it, drop_it, unique_in
        FROM constraints k JOIN indexes ON indexrelid = conindid
       WHERE contype IN ('p', 'u', 'x') ORDER BY contype)sql"},
    {Kind::Index, R"sql(
      SELECT root_schema, root, 'index ' || indexrelid::regclass,
             replace(pg_get_indexdef(indexrelid), ' ON ONLY ' || name, ' ON ' || name),
             'DROP INDEX ' || indexrelid::regclass, unique_in
        FROM indexes WHERE indisvalid
         AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid)
         AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = indrelid
                            AND conindid = indexrelid AND contype <> 'f'))sql"},
    {Kind::Identity, R"sql(
      SELECT root_schema, root, 'the identity of ' || title,
             format('%s ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)', alter_it,
                    CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.name, options),
             alter_it || ' DROP IDENTITY', attname
        FROM columns JOIN sequences s ON refobjid = attrelid AND refobjsubid = attnum
       WHERE deptype = 'i' AND NOT relispartition)sql"},
    {Kind::Detail, R"sql(
      SELECT root_schema, root, 'the owner of sequence ' || s.name,
             format('ALTER SEQUENCE %s OWNED BY %s', s.name, title),
             format('ALTER SEQUENCE %s OWNED BY NONE', s.name), attname
        FROM columns JOIN sequences s ON refobjid = attrelid AND refobjsubid = attnum
       WHERE deptype = 'a'
      UNION ALL
      SELECT root_schema, root, 'the replica identity of ' || name,
             format('ALTER TABLE %s REPLICA IDENTITY FULL', name),
             format('ALTER TABLE %s REPLICA IDENTITY DEFAULT', name), ''
        FROM tables WHERE relreplident = 'f')sql"},
    {Kind::ForeignKey, R"sql(
      SELECT root_schema, root, title, add_it, drop_it, '' FROM constraints WHERE contype = 'f')sql"},
    {Kind::DomainCheck, R"sql(
      SELECT '', '', format('constraint %I of type %s', conname, name),
             format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(k.oid)),
             format('ALTER DOMAIN %s DROP CONSTRAINT %I', name, conname), 'type ' || name
        FROM types t JOIN pg_constraint k ON contypid = t.oid WHERE contype = 'c'
      UNION ALL
      SELECT '', '', 'NOT NULL on type ' || name, format('ALTER DOMAIN %s SET NOT NULL', name),
             format('ALTER DOMAIN %s DROP NOT NULL', name), 'type ' || name
        FROM types WHERE typnotnull)sql"},
    {Kind::View, R"sql(
      SELECT '', '', 'view ' || name,
             format('CREATE %s VIEW %s%s AS %s%s',
                    CASE relkind WHEN 'm' THEN 'MATERIALIZED' ELSE 'OR REPLACE' END, name,
                    ' WITH (' || array_to_string(reloptions, ', ') || ')',
                    rtrim(pg_get_viewdef(oid), ';'),
                    CASE WHEN NOT relispopulated THEN ' WITH NO DATA' END),
             format('DROP %sVIEW %s', CASE relkind WHEN 'm' THEN 'MATERIALIZED ' END, name), ''
        FROM relations WHERE relkind IN ('v', 'm') ORDER BY oid)sql"},
    {Kind::Trigger, R"sql(
      SELECT root_schema, root, format('trigger %I of %s', tgname, name),
             pg_get_triggerdef(g.oid), format('DROP TRIGGER %I ON %s', tgname, name), ''
        FROM tables t JOIN pg_trigger g ON tgrelid = t.oid WHERE NOT tgisinternal AND tgparentid = 0
      UNION ALL
      SELECT root_schema, root, format('the state of trigger %I of %s', tgname, name),
             format('ALTER TABLE %s %s TRIGGER %I', name, CASE tgenabled WHEN 'D' THEN 'DISABLE'
                    WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, tgname), '', ''
        FROM tables t JOIN pg_trigger g ON tgrelid = t.oid
       WHERE NOT tgisinternal AND tgparentid = 0 AND tgenabled <> 'O')sql"},
    {Kind::Other, R"sql(
      SELECT nspname, relname, 'table ' || name, '', '', '' FROM relations
       WHERE relkind IN ('r', 'p', 'f') AND NOT relispartition
      UNION ALL
      SELECT '', '', 'the database''s ' || setting,
             format('DO $do$BEGIN PERFORM set_config(%L, %L, true); EXECUTE format('
                    '''ALTER DATABASE %%I SET %1$s FROM CURRENT'', current_database()); END$do$',
                    split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1)), '', ''
        FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) AS setting
       WHERE datname = current_database() AND setrole = 0
         AND setting ~* '^(search_path|timezone|datestyle|default_transaction_isolation)='
      UNION ALL
      SELECT '', '', format('policy %I of %s', polname, name),
             format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, name,
                    CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                    CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                                WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                    COALESCE((SELECT string_agg(quote_ident(rolname), ', ' ORDER BY rolname)
                                FROM pg_roles r WHERE r.oid = ANY (polroles)), 'PUBLIC'),
                    ' USING (' || pg_get_expr(polqual, polrelid) || ')',
                    ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'),
             format('DROP POLICY %I ON %s', polname, name), ''
        FROM tables t JOIN pg_policy ON polrelid = t.oid
      UNION ALL
      SELECT '', '', format('rule %I of %s', rulename, name), rtrim(pg_get_ruledef(r.oid), ';'),
             format('DROP RULE %I ON %s', rulename, name), ''
        FROM tables t JOIN pg_rewrite r ON ev_class = t.oid WHERE rulename <> '_RETURN'
      UNION ALL
      SELECT '', '', format('the state of rule %I of %s', rulename, name),
             format('ALTER TABLE %s %s RULE %I', name, CASE ev_enabled WHEN 'D' THEN 'DISABLE'
                    WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE' END,
                    rulename), '', ''
        FROM tables t JOIN pg_rewrite ON ev_class = t.oid WHERE relkind IN ('r', 'p')
      UNION ALL SELECT '', '', title, '', '', '' FROM (
        SELECT 'row security on ' || name FROM tables WHERE relrowsecurity
        UNION ALL SELECT format('the inheritance of %s from %s', name, inhparent::regclass)
          FROM tables t JOIN pg_inherits ON inhrelid = t.oid WHERE NOT relispartition
        UNION ALL SELECT 'aggregate ' || oid::regprocedure FROM pg_proc
          WHERE prokind = 'a' AND oid >= 16384 AND oid NOT IN (TABLE extended)
        UNION ALL SELECT pg_describe_object(tableoid, oid, 0) FROM (
            SELECT tableoid, oid FROM pg_operator UNION ALL SELECT tableoid, oid FROM pg_collation
            UNION ALL SELECT tableoid, oid FROM pg_ts_config
            UNION ALL SELECT tableoid, oid FROM pg_event_trigger
            UNION ALL SELECT tableoid, oid FROM pg_cast
              WHERE castsource NOT IN (SELECT rngtypid FROM pg_range)) AS rare
          WHERE oid >= 16384 AND oid NOT IN (TABLE extended)
        UNION ALL SELECT format('the set of %s large objects', count(*)) FROM pg_largeobject_metadata
          HAVING count(*) > 0) AS others (title))sql"},
}};

// A bound names no column, and given its table, pg_get_expr would lock it.
constexpr const char* kPartitionsQuery = R"sql(
  WITH RECURSIVE tree (top, oid, parent, depth) AS (
    SELECT partrelid, partrelid, 0::oid, 0 FROM pg_partitioned_table
    UNION ALL
    SELECT top, inhrelid, inhparent, depth + 1 FROM tree JOIN pg_inherits ON inhparent = tree.oid),
  named AS (SELECT c.oid, nspname, relname, relkind, relpartbound FROM pg_class c
              JOIN pg_namespace n ON n.oid = relnamespace)
  SELECT t.nspname, t.relname, c.nspname, c.relname, p.nspname, p.relname,
         pg_get_expr(c.relpartbound, 0), CASE c.relkind WHEN 'p' THEN pg_get_partkeydef(c.oid) END
    FROM tree JOIN named t ON t.oid = top JOIN named c ON c.oid = tree.oid
    LEFT JOIN named p ON p.oid = parent ORDER BY depth, c.oid)sql";

constexpr const char* kSequencesQuery = R"sql(
  SELECT n.nspname, s.relname, o.nspname, t.relname, attname,
         has_schema_privilege(n.oid, 'USAGE') AND has_sequence_privilege(seqrelid, 'SELECT')
    FROM pg_sequence JOIN pg_class s ON s.oid = seqrelid JOIN pg_namespace n ON n.oid = s.relnamespace
    LEFT JOIN pg_depend ON classid = s.tableoid AND objid = s.oid AND refobjsubid > 0
          AND deptype IN ('a', 'i')
    LEFT JOIN pg_class t ON t.oid = refobjid LEFT JOIN pg_namespace o ON o.oid = t.relnamespace
    LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
   WHERE s.relpersistence <> 't' ORDER BY 1, 2)sql";

void read_partitions(Connection& sql, Definitions& found) {
  for (const ResultRow& row : sql.query(kPartitionsQuery)) {
    Partitioning& table = found.partitioned[{row.text(0), row.text(1)}];
    if (row.is_null(4)) {
      table.key = row.text(7);
      continue;
    }
    table.partitions.push_back(
        {{row.text(2), row.text(3)}, {row.text(4), row.text(5)}, row.text(6), row.text(7)});
  }
}

// One statement, so that the server works out the shared parts once.
void read_objects(Connection& sql, Definitions& found) {
  std::string query{kUsersOwn};
  for (const auto& [kind, select] : kQueries) {
    query += fmt::format(
        "{} SELECT {}, a::text, b::text, c::text, d::text, e::text, f::text"
        "  FROM ({}) AS objects (a, b, c, d, e, f)",
        kind == Kind::Schema ? "" : " UNION ALL", static_cast<int>(kind), select);
  }
  for (const ResultRow& row : sql.query(query)) {
    found.objects.push_back({static_cast<Kind>(row.number<int>(0)),
                             {row.text(1), row.text(2)},
                             row.text(3),
                             row.text(4),
                             row.text(5),
                             row.text(6)});
  }
  for (const ResultRow& row :
       sql.query("SELECT enumtypid::regtype, enumlabel FROM pg_enum ORDER BY enumsortorder"))
    found.enums[row.text(0)].push_back(row.text(1));
}

void read_sequences(Connection& sql, Definitions& found) {
  for (const ResultRow& row : sql.query(kSequencesQuery)) {
    SequenceValue& sequence = found.sequences.emplace_back(
        SequenceValue{{row.text(0), row.text(1)}, {row.text(2), row.text(3)}, row.text(4)});
    if (!row.flag(5)) continue;
    const Result value = sql.query("SELECT last_value, is_called FROM " + sequence.name.sql());
    sequence.last = value.front().number<std::int64_t>(0);
    sequence.is_called = value.front().flag(1);
  }
}

}  // namespace

Definitions read_definitions(Connection& sql, Definitions::Scope scope) {
  // The planner's guesses for the catalog would have these compiled, or run in parallel and so out
  // of order.
  sql.query(
      "SELECT set_config(name, value, true) FROM (VALUES ('search_path', ''), ('jit', 'off'),"
      " ('enable_seqscan', 'on'), ('max_parallel_workers_per_gather', '0')) AS wanted (name, "
      "value)");
  Definitions found;
  read_partitions(sql, found);
  if (scope >= Definitions::Scope::Objects) read_objects(sql, found);
  if (scope >= Definitions::Scope::SequenceValues) read_sequences(sql, found);
  return found;
}

}  // namespace tidemark::postgres
