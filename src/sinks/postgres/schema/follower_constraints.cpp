// What a SchemaFollower does about constraints while its sink is open.

#include <fmt/core.h>

#include "os/log.h"
#include "sinks/postgres/schema/follower.h"

namespace tidemark::replica {
namespace {

// An index of a partition goes with that of its root.
constexpr const char* kRefusingQuery = R"(
  WITH refusing AS (
    SELECT coalesce(pg_partition_root(oid)::oid, oid) FROM pg_class
     WHERE relname = $3 AND relnamespace = $1::regnamespace AND relkind = 'i'
       AND oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = to_regclass($2)))
  SELECT format('constraint %I of %s', conname, conrelid::regclass),
         format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
    FROM pg_constraint
   WHERE (conindid IN (TABLE refusing) AND contype <> 'f')
      OR (contype = 'c' AND conname = $3 AND coninhcount = 0 AND (conrelid = to_regclass($2) OR
          conrelid IN (SELECT relid FROM pg_partition_ancestors(to_regclass($2)))))
  UNION ALL
  SELECT 'index ' || oid::regclass, 'DROP INDEX ' || oid::regclass
    FROM pg_class WHERE oid IN (TABLE refusing))";

// The SQL that gives a partitioned table a place for every row. Hashing allows no default
// partition.
constexpr const char* kCatchAllQuery = R"(
  WITH taken AS (
    SELECT bound[1]::int AS modulus, bound[2]::int AS remainder
      FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
           regexp_match(pg_get_expr(relpartbound, c.oid), 'modulus (\d+), remainder (\d+)') AS bound
     WHERE inhparent = to_regclass($1)),
  lacking AS (
    SELECT true AS is_hashed, format('%s_of_%s', place, places) AS suffix,
           format('FOR VALUES WITH (MODULUS %s, REMAINDER %s)', places, place) AS bound
      FROM (SELECT coalesce(max(modulus), 1) AS places FROM taken) AS finest,
           generate_series(0, places - 1) AS place
     WHERE NOT EXISTS (SELECT FROM taken WHERE place % modulus = remainder)
    UNION ALL VALUES (false, 'others', 'DEFAULT'))
  SELECT string_agg(format('CREATE TABLE %1$s.%2$I PARTITION OF %1$s.%3$I %4$s;',
                           relnamespace::regnamespace, left(relname, 40) || '_' || suffix, relname, bound), ' ')
    FROM pg_partitioned_table JOIN pg_class c ON c.oid = partrelid
    JOIN lacking ON is_hashed = (partstrat = 'h')
   WHERE partrelid = to_regclass($1) AND partdefid = 0)";

struct Refusing {
  // As a Definition has it.
  std::string name;
  std::string drop;
  // For a domain's constraint, the domain as a Definition names it.
  std::string type;
};

Refusing find_refusing(postgres::Connection& sql, const TargetEntry& entry,
                       const postgres::SqlError& failure) {
  const auto& [table, column, type, constraint] = failure.subject();
  const bool is_null = failure.sqlstate() == "23502";
  if (!type.empty()) {
    return {"",
            fmt::format("ALTER DOMAIN {} DROP {}", TableName{table.schema, type}.sql(),
                        is_null ? "NOT NULL" : "CONSTRAINT " + quote_identifier(constraint)),
            sql.query("SELECT format('type %I.%I', $1::text, $2::text)", {table.schema, type})
                .front()
                .text(0)};
  }
  if (is_null) {
    const bool is_on_root = entry.target && entry.target->fields.contains(column) &&
                            entry.target->fields.at(column).not_null;
    return {"", fmt::format("ALTER TABLE {} ALTER {} DROP NOT NULL",
                            (is_on_root ? entry.name : table).sql(), quote_identifier(column))};
  }
  if (constraint.empty()) return {};
  const std::string path = sql.query("SHOW search_path").front().text(0);
  sql.query("SET LOCAL search_path = ''");
  const postgres::Result found =
      sql.query(kRefusingQuery, {quote_identifier(table.schema), table.sql(), constraint});
  sql.query("SELECT pg_catalog.set_config('search_path', $1, true)", {path});
  return found.empty() ? Refusing{} : Refusing{found.front().text(0), found.front().text(1)};
}

}  // namespace

bool SchemaFollower::look_at_source() try {
  const Instant began = Clock::now();
  if (began < next_look_) return false;
  read_source_schema();
  settling_.ran(began, Clock::now());
  return true;
} catch (const RetryError& error) {
  log::debug("cannot read the source's definitions: {}", error.what());
  next_look_ = Clock::now() + std::chrono::milliseconds{500};
  return false;
}

void SchemaFollower::settle(const Steps& steps) {
  using Kind = Definition::Kind;
  ensure(schema_.has_value(), "only a full copy settles");
  SchemaCopy& schema = *schema_;
  // Foreign keys that stay on would refuse rows that come in the source's order.
  const bool has_keys_off =
      sql_.query("SHOW session_replication_role").front().text(0) == "replica";
  schema.make_common(Kind::Schema, Kind::Option);
  for (const auto& [first, last] :
       {std::pair{Kind::Generation, Kind::Detail}, {Kind::ForeignKey, Kind::ForeignKey}}) {
    for (auto& [id, entry] : entries_) {
      if (!is_full_copy(entry) || (first == Kind::ForeignKey && !has_keys_off)) continue;
      const bool has_dropped = schema.drop_copied(*entry.at_start, entry.layout, false);
      const bool has_changed =
          schema.make_missing(*entry.at_start, entry.layout, first, last) || has_dropped;
      if (has_changed) read_again(entry);
      note_layout(entry);
      steps.record(id);
      if (has_changed) steps.commit();
    }
  }
  schema.make_common(Kind::DomainCheck, Kind::DomainCheck);
  if (!schema.made().empty())
    log::info("made {} more of the source's indexes, constraints and other objects",
              schema.made().size());
  for (const auto& [name, problem] : schema.failures()) log::warn_once(problem.cause, problem.fix);
}

bool SchemaFollower::loosen(TableId table, const postgres::SqlError& failure) {
  const TargetEntry& entry = entries_.at(table);
  if (!entry.may_alter || !failure.sqlstate().starts_with("23")) return false;
  const Refusing refusing = find_refusing(sql_, entry, failure);
  const auto column = entry.at_start->find(failure.subject().column);
  const bool is_ours = refusing.name.empty()
                           ? is_full_copy(entry) && (refusing.type.empty() ||
                                                     schema_->common().contains(refusing.type))
                           : entry.layout.objects.contains(refusing.name);
  const bool is_gone_at_source =
      column && (entry.layout.is_made || entry.at_start->columns[*column].nullable);
  if (refusing.drop.empty() || !(is_ours || is_gone_at_source) ||
      !(schema_ ? schema_->drop(refusing.name, refusing.drop)
                : !try_statements(sql_, {refusing.drop})))
    return false;
  log::info("{} refused a row of the source, so the sink ran: {}", entry.name.text(),
            refusing.drop);
  settling_.hurry();
  return true;
}

std::string SchemaFollower::fix_for(TableId table, const postgres::SqlError& failure) {
  const TargetEntry& entry = entries_.at(table);
  if (!failure.sqlstate().starts_with("23") || !entry.target) return {};
  if (const Refusing refusing = find_refusing(sql_, entry, failure); !refusing.drop.empty())
    return refusing.drop + ';';
  if (!entry.target->partitioned) return {};
  partitions_here_.reset();
  const std::string path = sql_.query("SHOW search_path").front().text(0);
  const PartitionPlan plan = partitions_of(entry);
  sql_.query("SELECT pg_catalog.set_config('search_path', $1, true)", {path});
  if (plan.lacks_any()) return script_of(plan.statements(sql_));
  return sql_.query(kCatchAllQuery, {failure.subject().table.sql()}).front().text(0);
}

}  // namespace tidemark::replica
