#include "sources/postgres/catalog/catalog.h"

#include <algorithm>
#include <set>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::postgres {
namespace {

constexpr std::string_view kTablesQuery =
    "SELECT c.oid, n.nspname, c.relname, c.relkind, c.relreplident, c.relpersistence = 'p',"
    "       coalesce((SELECT inhparent FROM pg_inherits"
    "                  WHERE inhrelid = c.oid AND c.relispartition), 0),"
    "       c.relkind = 'r' AND c.oid IN (SELECT inhparent FROM pg_inherits),"
    "       pg_has_role(c.relowner, 'USAGE'), has_schema_privilege(n.oid, 'USAGE'),"
    "       row_security_active(c.oid), c.relowner,"
    "       coalesce((SELECT xmin FROM pg_type WHERE oid = c.reltype), '0')"
    "  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'"
    "   AND n.nspname NOT IN ('pg_catalog', 'information_schema')";

// An index's INCLUDE columns follow its key columns in indkey. A default names no column, and given
// its table, pg_get_expr takes time in the square of the columns for each one.
constexpr const char* kColumnsQuery =
    "SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.atttypmod, a.attgenerated,"
    "       a.attnum = ANY ((p.indkey::int2[])[0:p.indnkeyatts - 1]),"
    "       a.attnum = ANY ((r.indkey::int2[])[0:r.indnkeyatts - 1]),"
    "       has_column_privilege(a.attrelid, a.attnum, 'SELECT'), NOT p.indimmediate,"
    "       a.attnotnull, CASE WHEN a.attgenerated = '' THEN pg_get_expr(d.adbin, 0) END,"
    "       coalesce((SELECT array_position((k.indkey::int2[])[0:k.indnkeyatts - 1], a.attnum)"
    "                   FROM pg_index k JOIN pg_class i ON i.oid = k.indexrelid"
    "                  WHERE k.indrelid = a.attrelid AND k.indisunique AND k.indexprs IS NULL"
    "                  ORDER BY k.indisprimary DESC, i.relname LIMIT 1), 0),"
    "       CASE WHEN a.attgenerated <> '' THEN (SELECT string_agg(refobjsubid::text, ' ')"
    "         FROM pg_depend WHERE classid = d.tableoid AND objid = d.oid"
    "          AND refobjid = a.attrelid AND refobjsubid <> a.attnum) END"
    "  FROM pg_attribute a"
    "  LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum"
    "  LEFT JOIN pg_index p ON p.indrelid = a.attrelid AND p.indisprimary"
    "  LEFT JOIN pg_index r ON r.indrelid = a.attrelid AND r.indisreplident"
    " WHERE a.attrelid = ANY ($1::oid[]) AND a.attnum > 0 AND NOT a.attisdropped"
    " ORDER BY 1, 2";

template <typename Predicate>
std::vector<std::string> names_where(const std::vector<CatalogColumn>& columns, Predicate wanted) {
  std::vector<std::string> names;
  for (const CatalogColumn& column : columns) {
    if (wanted(column)) names.push_back(column.name);
  }
  return names;
}

}  // namespace

std::set<int> numbers_in(std::string_view list) {
  std::set<int> numbers;
  for (const std::string_view word : split(list, ' ')) {
    if (const auto number = parse_integer<int>(word)) numbers.insert(*number);
  }
  return numbers;
}

std::vector<std::string> CatalogTable::identity_columns() const {
  return names_where(columns, [this](const CatalogColumn& column) {
    if (replica_identity == 'd') return column.in_primary_key && !deferrable_primary_key;
    return identity_full() || (replica_identity == 'i' && column.in_identity_index);
  });
}

std::vector<std::string> CatalogTable::key_columns() const {
  if (!key_of_leaves.empty()) return key_of_leaves;
  if (auto names = identity_columns(); replica_identity == 'i' && !names.empty()) return names;
  return names_where(columns, [this](const CatalogColumn& column) {
    return column.in_primary_key && !deferrable_primary_key;
  });
}

void CatalogTable::add_constraints(Table& shape) const {
  std::map<std::size_t, std::size_t> key;
  bool has_whole_key = true;
  for (const CatalogColumn& column : columns) {
    const auto index = shape.find(column.name);
    if (!index) {
      has_whole_key = has_whole_key && column.declared_key_place == 0;
      continue;
    }
    shape.columns[*index].nullable = column.nullable;
    shape.columns[*index].is_generated = column.generated != 0;
    shape.columns[*index].default_sql = column.default_sql;
    if (column.declared_key_place > 0) key[column.declared_key_place] = *index;
  }
  shape.declared_key.clear();
  for (const auto& [place, index] : key) shape.declared_key.push_back(index);
  if (!has_whole_key || !key_of_leaves.empty()) shape.declared_key = shape.key;
}

Catalog::Catalog(Connection& sql) : server_version_{sql.server_version()} {
  add_tables(sql.query(std::string{kTablesQuery}));
}

Catalog::Catalog(Connection& sql, Oid oid) : server_version_{sql.server_version()} {
  add_tables(sql.query(std::string{kTablesQuery} +
                           " AND c.oid IN (SELECT $1::oid UNION ALL SELECT relid::oid FROM"
                           " pg_partition_tree(pg_partition_root($1::oid::regclass)))",
                       {std::to_string(oid)}));
}

void Catalog::add_tables(const Result& rows) {
  for (const ResultRow& row : rows) {
    tables_[row.oid(0)] = {.oid = row.oid(0),
                           .name = {row.text(1), row.text(2)},
                           .kind = row.letter(3),
                           .replica_identity = row.letter(4),
                           .logged = row.flag(5),
                           .parent = row.oid(6),
                           .has_inheritance_children = row.flag(7),
                           .owned = row.flag(8),
                           .schema_usable = row.flag(9),
                           .hides_rows = row.flag(10),
                           .owner = row.oid(11),
                           .named_in = row.number<std::uint32_t>(12)};
  }
  for (const auto& [oid, table] : tables_) {
    const auto parent = tables_.find(table.parent);
    if (parent != tables_.end()) parent->second.partitions.push_back(oid);
  }
}

void Catalog::read_columns(Connection& sql, const std::vector<Oid>& tables) {
  std::vector<Oid> all;
  for (const Oid table : tables) std::ranges::copy(tree(table), std::back_inserter(all));
  for (const Oid oid : all) tables_.at(oid).columns.clear();

  for (const ResultRow& row : sql.query(kColumnsQuery, {array_literal(all)})) {
    CatalogTable& table = tables_.at(row.oid(0));
    table.deferrable_primary_key = row.flag(9);
    table.columns.push_back(
        {.number = row.number<int>(1),
         .name = row.text(2),
         .type = row.oid(3),
         .type_modifier = row.number<std::int32_t>(4),
         .generated = row.letter(5),
         .in_primary_key = row.flag(6),
         .in_identity_index = row.flag(7),
         .readable = row.flag(8),
         .nullable = !row.flag(10),
         .default_sql = row.is_null(11) ? std::nullopt : std::optional{row.text(11)},
         .declared_key_place = row.number<std::size_t>(12),
         .inputs = row.is_null(13) ? std::set<int>{} : numbers_in(row.text(13))});
  }
  for (const Oid oid : tables) adopt_key_of_leaves(tables_.at(oid));
}

void Catalog::adopt_key_of_leaves(CatalogTable& table) const {
  table.key_of_leaves.clear();
  if (!table.partitioned() || !table.key_columns().empty()) return;
  const std::vector<Oid> all = leaves(table.oid);
  if (std::ranges::all_of(all, [&](Oid leaf) { return at(leaf).identity_full(); })) return;
  // A leaf with no key fails the application's updates, and is reported for that.
  std::set<std::set<std::string>> keys;
  for (const Oid leaf : all) {
    if (const auto names = at(leaf).key_columns(); !names.empty())
      keys.emplace(names.begin(), names.end());
  }
  if (keys.size() == 1) table.key_of_leaves.assign(keys.begin()->begin(), keys.begin()->end());
}

const CatalogTable* Catalog::find(Oid oid) const {
  const auto found = tables_.find(oid);
  return found == tables_.end() ? nullptr : &found->second;
}

std::vector<Oid> Catalog::tree(Oid oid) const {
  if (find(oid) == nullptr) return {};
  std::vector<Oid> members{oid};
  for (std::size_t i = 0; i < members.size(); ++i) {
    const std::vector<Oid>& below = at(members[i]).partitions;
    members.insert(members.end(), below.begin(), below.end());
  }
  return members;
}

std::vector<Oid> Catalog::leaves(Oid oid) const {
  std::vector<Oid> members = tree(oid);
  std::erase_if(
      members, [this](Oid member) { return at(member).partitioned() || !at(member).streamable(); });
  return members;
}

std::vector<Oid> Catalog::lineage(Oid oid) const {
  std::vector<Oid> line;
  for (const CatalogTable* table = find(oid); table != nullptr; table = find(table->parent)) {
    line.push_back(table->oid);
  }
  return line;
}

}  // namespace tidemark::postgres
