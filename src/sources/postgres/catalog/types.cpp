#include "sources/postgres/catalog/types.h"

#include <algorithm>

#include "pgwire/composite_reader.h"

namespace tidemark::postgres {
namespace {

// These OIDs are fixed in every release.
TypeKind kind_of(Oid oid) {
  switch (oid) {
    case 16: return TypeKind::Bool;
    case 17: return TypeKind::Bytea;
    case 20:
    case 21:
    case 23: return TypeKind::Integer;
    case 114:
    case 3802: return TypeKind::Json;
    case 700:
    case 701: return TypeKind::Float;
    case 1082: return TypeKind::Date;
    case 1083: return TypeKind::Time;
    case 1114: return TypeKind::LocalTimestamp;
    case 1184: return TypeKind::UtcTimestamp;
    case 1186: return TypeKind::Interval;
    case 1700: return TypeKind::Numeric;
    default: return TypeKind::Text;
  }
}

std::vector<std::string> read_labels(Connection& sql, Oid oid) {
  std::vector<std::string> labels;
  for (const ResultRow& row :
       sql.query("SELECT enumlabel FROM pg_enum WHERE enumtypid = $1 ORDER BY enumsortorder",
                 {std::to_string(oid)})) {
    labels.push_back(row.text(0));
  }
  return labels;
}

}  // namespace

std::shared_ptr<const Type> TypeCatalog::known(Oid oid) const {
  const auto found = types_.find(oid);
  return found == types_.end() ? nullptr : found->second;
}

std::shared_ptr<const Type> TypeCatalog::resolve(Connection& sql, Oid oid) {
  if (auto type = known(oid)) return type;
  // Types such as point and int2vector have elements too, but do not print as arrays.
  const Result result = sql.query(
      "SELECT format_type(t.oid, NULL), t.typbasetype, coalesce(e.oid, 0), e.typdelim,"
      "       CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace OR t.oid IN"
      "         (SELECT objid FROM pg_depend WHERE classid = t.tableoid AND deptype = 'e')"
      "         THEN t.typname END, t.typtype = 'e', t.typtypmod"
      "  FROM pg_type t LEFT JOIN pg_type e"
      "    ON e.oid = t.typelem AND t.typoutput = 'array_out'::regproc"
      " WHERE t.oid = $1",
      {std::to_string(oid)});
  if (result.empty()) return nullptr;

  const ResultRow row = result.front();
  std::shared_ptr<Type> type;
  if (const Oid base = row.oid(1); base != 0) {
    if (const auto underlying = resolve(sql, base)) {
      type = std::make_shared<Type>(*underlying);
      type->is_domain = true;
      type->domain_modifier = std::max(type->domain_modifier, row.number<std::int32_t>(6));
    }
  } else if (row.oid(2) == 0) {
    type = std::make_shared<Type>(
        Type{.kind = kind_of(oid), .name = row.text(0), .standard_name = row.text(4)});
    if (row.flag(5)) type->labels = read_labels(sql, oid);
    if (!type->labels) type->composite = read_composite(sql, oid);
  } else if (auto element = resolve(sql, row.oid(2))) {
    type = std::make_shared<Type>(
        Type{TypeKind::Array, row.text(0), std::move(element), row.letter(3)});
    type->composite = type->element->composite;
  }
  if (type) types_[oid] = type;
  return type;
}

std::shared_ptr<const Type> TypeCatalog::resolve_dropped(Connection& sql, Oid oid,
                                                         const TableName& base_name) {
  // A dropped domain's base type is still there if it is built in. Anything else stays text.
  const Result base = sql.query(
      "SELECT oid FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace"
      "   AND $1 = 'pg_catalog' AND typname = $2",
      {base_name.schema, base_name.table});
  std::shared_ptr<const Type> type = base.empty() ? nullptr : resolve(sql, base.front().oid(0));
  if (!type) type = std::make_shared<Type>(Type{TypeKind::Text, base_name.text()});
  return types_[oid] = type;
}

}  // namespace tidemark::postgres
