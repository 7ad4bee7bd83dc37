#include "sinks/postgres/target.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.h"
#include "sinks/postgres/privileges.h"

namespace tidemark::replica {
namespace {

using postgres::Connection;
using postgres::Result;
using postgres::ResultRow;

// Each query here reads the catalog by an index. A scan would make a start with many tables
// quadratic, which is why foreign keys are found through their triggers.

constexpr const char* kTableQuery = R"(
  SELECT c.oid, relkind, relpersistence = 'p', relispartition, row_security_active(c.oid),
         pg_has_role(relowner, 'USAGE')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
   WHERE nspname = $1 AND relname = $2)";

constexpr const char* kFamilyQuery = R"(
  SELECT c.oid, nspname, relname, is_below, relkind = 'r'
    FROM (SELECT relid, true FROM pg_partition_tree($1::oid) WHERE level > 0
          UNION ALL
          SELECT relid, false FROM pg_partition_ancestors($1::oid) WHERE relid <> $1::oid
         ) AS family (relid, is_below)
    JOIN pg_class c ON c.oid = relid JOIN pg_namespace n ON n.oid = relnamespace)";

constexpr const char* kTriggersQuery = R"(
  SELECT tgenabled IN ('A', CASE current_setting('session_replication_role')
                            WHEN 'replica' THEN 'R' ELSE 'O' END::"char"),
         k.oid IS NOT NULL, conparentid = 0, conname, nspname, relname, conrelid, confdeltype,
         confupdtype, condeferrable,
         (SELECT string_agg(relid::oid::text, ' ') FROM pg_partition_ancestors(conrelid)),
         tgconstraint = 0
    FROM pg_trigger
    LEFT JOIN pg_constraint k ON k.oid = tgconstraint AND confrelid = tgrelid
    LEFT JOIN pg_class c ON c.oid = conrelid LEFT JOIN pg_namespace n ON n.oid = relnamespace
   WHERE tgrelid = ANY ($1::oid[]))";

// `base` is the first type that is no domain, and `type` ends as the scalar below it.
constexpr const char* kFieldsQuery = R"(
  WITH RECURSIVE field (number, type, modifier, base, base_modifier, is_array) AS (
    SELECT attnum, atttypid, atttypmod, atttypid, atttypmod, false
      FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT number, below, greatest(modifier, below_modifier),
           CASE WHEN is_domain AND NOT is_array THEN below ELSE base END,
           CASE WHEN is_array THEN base_modifier ELSE greatest(modifier, below_modifier) END,
           is_array OR NOT is_domain
      FROM field, LATERAL (
        SELECT typtype = 'd', CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, typtypmod
          FROM pg_type WHERE oid = type AND (typtype = 'd' OR typoutput = 'array_out'::regproc)
        OFFSET 0) AS t (is_domain, below, below_modifier))
  SELECT attname, b.typnamespace::regnamespace::text || '.' || quote_ident(b.typname),
         format_type(base, base_modifier),
         coalesce((SELECT min(oprnamespace::regnamespace::text) FROM pg_operator o
                    WHERE oprname = '=' AND oprleft = base AND oprright = base
                      AND EXISTS (SELECT FROM pg_amop WHERE amopopr = o.oid)), 'pg_catalog'),
         s.typname, modifier, is_array, s.typnamespace = 'pg_catalog'::regnamespace,
         CASE s.typtype WHEN 'e' THEN s.typnamespace::regnamespace::text || '.' ||
                                      quote_ident(s.typname) END,
         CASE WHEN NOT has_schema_privilege(b.typnamespace, 'USAGE')
              THEN b.typnamespace::regnamespace::text END,
         attnotnull,
         atthasdef OR attidentity <> ''
           OR (SELECT typdefault IS NOT NULL FROM pg_type WHERE oid = atttypid),
         attgenerated <> '', attidentity = 'a', number
    FROM field,
         LATERAL (SELECT * FROM pg_attribute WHERE attrelid = $1 AND attnum = number OFFSET 0) a,
         LATERAL (SELECT * FROM pg_type WHERE oid = base OFFSET 0) b,
         LATERAL (SELECT * FROM pg_type WHERE oid = type OFFSET 0) s
   WHERE s.typtype <> 'd' AND s.typoutput <> 'array_out'::regproc)";

constexpr const char* kIndexesQuery = R"(
  SELECT indexrelid, indimmediate, indisexclusion,
         indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL, attname, nspname, relname,
         coalesce((SELECT format('ALTER TABLE %I.%I DROP CONSTRAINT %I CASCADE', nspname, relname, conname)
                     FROM pg_constraint WHERE conrelid = indrelid AND conindid = indexrelid AND contype <> 'f'),
                  (SELECT format('DROP INDEX %I.%I CASCADE', nspname, i.relname)
                     FROM pg_class i WHERE i.oid = indexrelid))
    FROM pg_index JOIN pg_class c ON c.oid = indrelid JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_attribute
      ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
   WHERE indrelid = ANY ($1::oid[]) AND (indisunique OR indisexclusion))";

// The OIDs of the table and its partitions.
std::vector<Oid> read_family(Connection& sql, Target& target, bool is_partition) {
  std::vector<Oid> below{target.oid};
  target.family = {target.name};
  if (!target.partitioned && !is_partition) return below;
  for (const ResultRow& row : sql.query(kFamilyQuery, {std::to_string(target.oid)})) {
    target.family.push_back({row.text(1), row.text(2)});
    if (row.flag(3)) below.push_back(row.oid(0));
    if (row.flag(3) && row.flag(4)) target.leaf_keys[target.family.back()];
  }
  return below;
}

void read_triggers(Connection& sql, Target& target, const std::vector<Oid>& tables) {
  for (const ResultRow& row : sql.query(kTriggersQuery, {postgres::array_literal(tables)})) {
    target.has_active_triggers = target.has_active_triggers || row.flag(0);
    target.has_users_triggers = target.has_users_triggers || (row.flag(0) && row.flag(11));
    if (!row.flag(1)) continue;
    target.is_referenced = target.is_referenced || row.oid(6) != target.oid;
    if (!row.flag(0)) continue;
    Target::ForeignKey key{.name = row.text(3),
                           .from = {row.text(4), row.text(5)},
                           .from_lineage = {row.oid(6)},
                           .on_delete = row.letter(7),
                           .on_update = row.letter(8),
                           .deferrable = row.flag(9)};
    const std::string ancestors = row.text(10);
    for (const std::string_view above : split(ancestors, ' '))
      key.from_lineage.insert(parse_integer<Oid>(above).value_or(0));
    // A partition's copy of a key cannot be altered, so the original must be the one to be named.
    target.referrers.insert(row.flag(2) ? target.referrers.begin() : target.referrers.end(),
                            std::move(key));
  }
}

void read_fields(Connection& sql, Target& target) {
  for (const ResultRow& row : sql.query(kFieldsQuery, {std::to_string(target.oid)})) {
    target.fields[row.text(0)] = {.type = row.text(1),
                                  .exact_type = row.text(2),
                                  .equals = fmt::format("OPERATOR({}.=)", row.text(3)),
                                  .scalar = row.text(4),
                                  .modifier = row.number<std::int32_t>(5),
                                  .is_array = row.flag(6),
                                  .is_built_in = row.flag(7),
                                  .enum_type = row.text(8),
                                  .closed_schema = row.text(9),
                                  .not_null = row.flag(10),
                                  .has_default = row.flag(11),
                                  .generated = row.flag(12),
                                  .always_identity = row.flag(13),
                                  .number = row.number<int>(14)};
  }
}

void read_indexes(Connection& sql, Target& target) {
  std::set<Oid> immediate;
  std::map<Oid, std::set<std::string>> keys;
  std::map<Oid, std::set<std::string>> without_arbiter;
  std::map<Oid, std::string> drops;
  for (const ResultRow& row :
       sql.query(kIndexesQuery, {postgres::array_literal(std::array{target.oid})})) {
    const bool is_immediate = row.flag(1);
    const bool excludes = row.flag(2);
    if (is_immediate && excludes) target.has_immediate_exclusion = true;
    if (is_immediate && !excludes) immediate.insert(row.oid(0));
    if (!row.flag(3)) continue;
    drops[row.oid(0)] = row.text(7);
    if (is_immediate) keys[row.oid(0)].insert(row.text(4));
    if (!is_immediate || excludes) without_arbiter[row.oid(0)].insert(row.text(4));
  }
  target.immediate_checks = immediate.size();
  for (const auto& [index, drop] : drops)
    target.key_drops[keys.contains(index) ? keys.at(index) : without_arbiter.at(index)] = drop;
  for (auto& [index, key] : keys) target.unique_keys.push_back(std::move(key));
  for (auto& [index, key] : without_arbiter) target.keys_without_arbiter.push_back(std::move(key));
}

// ON CONFLICT cannot use the leaves' keys, since they do not cover the whole table.
void read_leaf_keys(Connection& sql, Target& target, const std::vector<Oid>& tables) {
  if (target.immediate_checks > 0) target.leaf_keys.clear();
  if (target.leaf_keys.empty()) return;
  std::map<Oid, std::pair<TableName, std::set<std::string>>> indexes;
  for (const ResultRow& row : sql.query(kIndexesQuery, {postgres::array_literal(tables)})) {
    if (!row.flag(1) || !row.flag(3)) continue;
    indexes[row.oid(0)].first = {row.text(5), row.text(6)};
    indexes[row.oid(0)].second.insert(row.text(4));
  }
  for (const auto& [index, key] : indexes) {
    if (target.leaf_keys.contains(key.first)) target.leaf_keys.at(key.first).insert(key.second);
  }
  for (const auto& [leaf, keys] : target.leaf_keys)
    target.immediate_checks = std::max(target.immediate_checks, keys.size());
  for (const std::set<std::string>& key : target.leaf_keys.begin()->second) {
    if (!std::ranges::all_of(target.leaf_keys,
                             [&](const auto& leaf) { return leaf.second.contains(key); }))
      continue;
    target.unique_keys.push_back(key);
    target.keys_without_arbiter.push_back(key);
  }
}

std::string column_definition(Connection& sql, const Column& column) {
  return quote_identifier(column.name) + ' ' + source_type_here(sql, column);
}

}  // namespace

std::string Target::ForeignKey::drop_statement() const {
  return fmt::format("ALTER TABLE {} DROP CONSTRAINT {};", from.sql(), quote_identifier(name));
}

std::optional<Target> Target::find(Connection& sql, const TableName& name) {
  const Result found = sql.query(kTableQuery, {name.schema, name.table});
  if (found.empty()) return std::nullopt;
  const ResultRow table = found.front();
  if (table.letter(1) != 'r' && table.letter(1) != 'p') {
    throw StopError{fmt::format("{} is not a table at the destination", name.text()),
                    "give the table another name with the sink's schema or rename"};
  }
  if (!table.flag(2)) {
    throw StopError{fmt::format("{} is unlogged, so a crash would empty it", name.text()),
                    fmt::format("ALTER TABLE {} SET LOGGED;", name.sql())};
  }
  Target target{.name = name,
                .oid = table.oid(0),
                .partitioned = table.letter(1) == 'p',
                .has_row_security = table.flag(4),
                .is_owned = table.flag(5)};
  const std::vector<Oid> below = read_family(sql, target, table.flag(3));
  read_triggers(sql, target, below);
  read_fields(sql, target);
  read_indexes(sql, target);
  read_leaf_keys(sql, target, below);
  return target;
}

bool Target::has_rows(Connection& sql) const {
  return !sql.query(fmt::format("SELECT FROM {} LIMIT 1", only()), {}, postgres::kNoTimeout)
              .empty();
}

std::string source_type_here(Connection& sql, const Column& column) {
  const Type& type = *column.type;
  const char* const fallback =
      type.kind == TypeKind::Array && type.delimiter == ',' ? "text[]" : "text";
  if (type.name.find('.') != std::string::npos) {
    const Result schema = sql.query(
        "SELECT has_schema_privilege(oid, 'USAGE'), quote_ident(nspname) FROM pg_namespace"
        " WHERE nspname = (parse_ident($1, false))[1]",
        {type.name});
    if (schema.empty()) return fallback;
    if (!schema.front().flag(0)) refuse_closed_type(sql, type.name, schema.front().text(1));
  }
  const Result found =
      sql.query("SELECT format_type(to_regtype($1), $2)",
                {type.name, std::to_string(std::max(column.type_modifier, type.domain_modifier))});
  return found.front().is_null(0) ? fallback : found.front().text(0);
}

void create_table(Connection& sql, const TableName& name, const Table& shape) {
  std::vector<std::string> parts;
  parts.reserve(shape.columns.size() + 1);
  for (const Column& column : shape.columns) parts.push_back(column_definition(sql, column));
  const std::vector<std::size_t>& key = shape.deferrable_key ? shape.declared_key : shape.key;
  if (!key.empty()) {
    parts.push_back(fmt::format("PRIMARY KEY ({}){}", quoted_names(shape, key),
                                shape.deferrable_key ? " DEFERRABLE" : ""));
  }
  create_schema_if_missing(sql, name.schema);
  sql.query(fmt::format("CREATE TABLE {} ({})", name.sql(), join(parts)));
}

// Looks first, because even IF NOT EXISTS needs the right to create a schema.
void create_schema_if_missing(Connection& sql, const std::string& schema) {
  if (sql.query("SELECT FROM pg_namespace WHERE nspname = $1", {schema}).empty())
    sql.query("CREATE SCHEMA " + quote_identifier(schema));
}

std::optional<postgres::SqlError> try_statements(Connection& sql,
                                                 const std::vector<std::string>& statements) {
  std::optional<postgres::SqlError> failure;
  sql.query("SAVEPOINT statements");
  try {
    for (const std::string& statement : statements) sql.query(statement, {}, postgres::kNoTimeout);
  } catch (const postgres::SqlError& error) {
    failure = error;
    sql.query("ROLLBACK TO statements");
  }
  sql.query("RELEASE statements");
  return failure;
}

std::set<std::string> names_of(const Table& shape, const std::vector<std::size_t>& columns) {
  std::set<std::string> names;
  for (const std::size_t i : columns) names.insert(shape.columns[i].name);
  return names;
}

std::string quoted_names(const Table& shape, const std::vector<std::size_t>& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(),
                         [&](std::size_t i) { return quote_identifier(shape.columns[i].name); });
  return join(names);
}

}  // namespace tidemark::replica
