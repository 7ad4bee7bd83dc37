#include "sinks/postgres/target.h"

#include <algorithm>

#include "core/text.h"
#include "os/log.h"

namespace tidemark::replica {
namespace {

using postgres::Connection;
using postgres::Result;
using postgres::ResultRow;

constexpr const char* kTableQuery =
    "SELECT c.oid, c.relkind = 'p',"
    "       EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A',"
    "               CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE "
    "'O' END::\"char\")),"
    "       EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND conrelid <> c.oid),"
    "       c.relpersistence = 'p',"
    "       current_setting('session_replication_role') <> 'replica' AND EXISTS (SELECT FROM "
    "pg_constraint"
    "               WHERE confrelid = c.oid AND conrelid <> c.oid AND confdeltype IN ('c', 'n', "
    "'d'))"
    "  FROM pg_class c WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p')";

constexpr const char* kFieldsQuery =
    "WITH RECURSIVE field AS ("
    "  SELECT attname, atttypid AS type, atttypmod AS modifier, attnotnull, attgenerated, "
    "attidentity"
    "    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped"
    "  UNION ALL"
    "  SELECT attname, typbasetype, greatest(modifier, typtypmod), attnotnull, attgenerated, "
    "attidentity"
    "    FROM field JOIN pg_type t ON t.oid = type AND typtype = 'd')"
    "SELECT attname, quote_ident(nspname) || '.' || quote_ident(typname), format_type(type, "
    "modifier),"
    "       CASE typcategory WHEN 'A' THEN typelem ELSE type END, modifier, attnotnull,"
    "       attgenerated <> '', attidentity = 'a'"
    "  FROM field JOIN pg_type t ON t.oid = type AND typtype <> 'd'"
    "  JOIN pg_namespace n ON n.oid = typnamespace";

constexpr const char* kIndexesQuery =
    "SELECT indexrelid, indimmediate, indisunique AND indpred IS NULL AND indexprs IS NULL, attname"
    "  FROM pg_index LEFT JOIN pg_attribute"
    "    ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])"
    " WHERE indrelid = $1 AND (indisunique OR indisexclusion)";

std::string column_definition(Connection& sql, const Column& column) {
  return quote_identifier(column.name) + ' ' + source_type_here(sql, column);
}

// These OIDs are fixed in every release.
enum BuiltIn : std::uint16_t {
  Real = 700,
  Double = 701,
  Money = 790,
  Date = 1082,
  Time = 1083,
  LocalTimestamp = 1114,
  UtcTimestamp = 1184,
  Interval = 1186,
  Numeric = 1700,
};

int fraction_digits(bool is_numeric, std::int32_t modifier) {
  constexpr int kUnlimited = 16'383;
  if (!is_numeric) return modifier < 0 ? 6 : std::min(modifier & 0xFFFF, 6);
  // Eleven bits, with a sign.
  return modifier < 0 ? kUnlimited : (((modifier - 4) & 0x7FF) ^ 1024) - 1024;
}

// Any other mismatch gives an error, and names its row.
bool would_round(const Column& column, const Target::Field& field) {
  const Type& type = column.type->element ? *column.type->element : *column.type;
  const TypeKind kind = type.kind;
  const std::int32_t modifier = std::max(column.type_modifier, column.type->domain_modifier);
  const bool is_numeric = field.type_oid == Numeric;
  const bool is_narrower = fraction_digits(is_numeric, field.type_modifier) <
                           fraction_digits(is_numeric, kind == TypeKind::Float ? -1 : modifier);
  switch (field.type_oid) {
    case Real: return type.standard_name != "float4" && type.standard_name != "int2";
    case Double: return kind == TypeKind::Numeric || type.standard_name == "int8";
    case Money: return kind == TypeKind::Numeric || kind == TypeKind::Float;
    case Numeric: return kind != TypeKind::Integer && is_narrower;
    case Date: return kind == TypeKind::LocalTimestamp || kind == TypeKind::UtcTimestamp;
    case Time: return kind != TypeKind::Time || is_narrower;
    case LocalTimestamp:
    case UtcTimestamp:
    case Interval: return kind != TypeKind::Date && is_narrower;
    default: return false;
  }
}

std::vector<std::string> names_of(const Table& shape, const std::vector<std::size_t>& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(),
                         [&](std::size_t i) { return quote_identifier(shape.columns[i].name); });
  return names;
}

void require_key(const Target& target, const Table& shape) {
  std::set<std::string> key;
  for (const std::size_t i : shape.deferrable_key ? shape.declared_key : shape.key)
    key.insert(shape.columns[i].name);
  const bool has_key = std::ranges::count(target.unique_keys, key) > 0;
  if (shape.deferrable_key && has_key) {
    throw StopError{
        fmt::format(
            "the key of {} is deferrable, and that of {} is not, so a swap of two keys would fail",
            shape.name.text(), target.name.text()),
        "make the destination's key DEFERRABLE"};
  }
  if (!shape.key.empty() && !has_key) {
    throw StopError{fmt::format("{} has no unique index on the key of {}", target.name.text(),
                                shape.name.text()),
                    fmt::format("CREATE UNIQUE INDEX ON {} ({});", target.name.sql(),
                                join(names_of(shape, shape.key)))};
  }
}

}  // namespace

std::optional<Target> Target::find(Connection& sql, const TableName& name) {
  const Result table = sql.query(kTableQuery, {name.sql()});
  if (table.empty()) return std::nullopt;
  if (!table.front().flag(4)) {
    throw StopError{fmt::format("{} is unlogged, so a crash would empty it", name.text()),
                    fmt::format("ALTER TABLE {} SET LOGGED;", name.sql())};
  }
  Target target{.name = name,
                .oid = table.front().oid(0),
                .partitioned = table.front().flag(1),
                .has_active_triggers = table.front().flag(2),
                .is_referenced = table.front().flag(3),
                .deletes_cascade = table.front().flag(5)};
  const std::string oid = std::to_string(target.oid);
  for (const ResultRow& row : sql.query(kFieldsQuery, {oid})) {
    target.fields[row.text(0)] = {row.text(1), row.text(2), row.oid(3), row.number<std::int32_t>(4),
                                  row.flag(5), row.flag(6), row.flag(7)};
  }
  std::set<Oid> immediate;
  std::map<Oid, std::set<std::string>> keys;
  for (const ResultRow& row : sql.query(kIndexesQuery, {oid})) {
    if (row.flag(1)) immediate.insert(row.oid(0));
    if (row.flag(1) && row.flag(2)) keys[row.oid(0)].insert(row.text(3));
  }
  target.immediate_checks = immediate.size();
  for (auto& [index, key] : keys) target.unique_keys.push_back(std::move(key));
  return target;
}

std::string source_type_here(Connection& sql, const Column& column) {
  const Type& type = *column.type;
  const Result found = sql.query(
      "SELECT format_type(oid, $2) FROM pg_type WHERE oid = (SELECT to_regtype($1)"
      " WHERE $1 !~ '\\.' OR to_regnamespace((parse_ident($1, false))[1]::text) IS NOT NULL)",
      {type.name, std::to_string(std::max(column.type_modifier, type.domain_modifier))});
  const std::string fallback =
      type.kind == TypeKind::Array && type.delimiter == ',' ? "text[]" : "text";
  return found.empty() ? fallback : found.front().text(0);
}

void create_table(Connection& sql, const TableName& name, const Table& shape) {
  std::vector<std::string> parts;
  parts.reserve(shape.columns.size() + 1);
  for (const Column& column : shape.columns) parts.push_back(column_definition(sql, column));
  const std::vector<std::size_t>& key = shape.deferrable_key ? shape.declared_key : shape.key;
  if (!key.empty()) {
    parts.push_back(fmt::format("PRIMARY KEY ({}){}", join(names_of(shape, key)),
                                shape.deferrable_key ? " DEFERRABLE" : ""));
  }
  // Asked first, because IF NOT EXISTS needs the right to create it.
  if (sql.query("SELECT FROM pg_namespace WHERE nspname = $1", {name.schema}).empty()) {
    sql.query("CREATE SCHEMA " + quote_identifier(name.schema));
  }
  sql.query(fmt::format("CREATE TABLE {} ({})", name.sql(), join(parts)));
  log::info("created table {}", name.text());
}

bool add_missing_columns(Connection& sql, const Target& target, const Table& shape) {
  std::vector<std::string> added;
  for (const Column& column : shape.columns) {
    if (!target.fields.contains(column.name))
      added.push_back("ADD " + column_definition(sql, column));
  }
  if (added.empty()) return false;
  sql.query(fmt::format("ALTER TABLE {} {}", target.name.sql(), join(added)), {},
            postgres::kNoTimeout);
  log::info("altered {}: {}", target.name.text(), join(added));
  return true;
}

void require_fit(const Target& target, const Table& shape, bool may_add_columns) {
  for (const Column& column : shape.columns) {
    const auto field = target.fields.find(column.name);
    const std::string name = display_identifier(column.name);
    if (field == target.fields.end() && !may_add_columns) {
      throw StopError{fmt::format("{} has no column {}", target.name.text(), name),
                      "add it, or set add_columns = true, or leave it out in the sink's shape"};
    }
    if (field != target.fields.end() && would_round(column, field->second)) {
      throw StopError{fmt::format("column {} of {} would round the values of {}", name,
                                  target.name.text(), shape.name.text()),
                      fmt::format("give it the source's type, {}, with as many fraction digits",
                                  column.type->name)};
    }
  }
  require_key(target, shape);
}

void require_privileges(Connection& sql, const TableName& name, const std::string& privileges) {
  const Result grant = sql.query(
      "SELECT CASE WHEN n.oid IS NULL THEN CASE WHEN NOT "
      "has_database_privilege(current_database(), 'CREATE')"
      "   THEN 'CREATE ON DATABASE ' || quote_ident(current_database()) END"
      " WHEN NOT has_schema_privilege(n.oid, 'USAGE') OR (c.oid IS NULL AND NOT "
      "has_schema_privilege(n.oid, 'CREATE'))"
      "   THEN 'USAGE, CREATE ON SCHEMA ' || quote_ident($1)"
      " WHEN EXISTS (SELECT FROM unnest(string_to_array($4, ', ')) AS p "
      "WHERE NOT "
      "has_table_privilege(c.oid, p))"
      "   THEN $4 || ' ON ' || $3 END, quote_ident(current_user)"
      " FROM (SELECT) AS here LEFT JOIN pg_namespace n ON nspname = $1::text LEFT JOIN pg_class c "
      "ON relnamespace = n.oid AND relname = $2",
      {name.schema, name.table, name.sql(), privileges});
  if (grant.front().is_null(0)) return;
  const std::string role = grant.front().text(1);
  throw StopError{fmt::format("role {} may not write {}", role, name.text()),
                  fmt::format("GRANT {} TO {};", grant.front().text(0), role)};
}

}  // namespace tidemark::replica
