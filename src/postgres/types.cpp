#include "postgres/types.h"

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

}  // namespace

std::shared_ptr<const Type> TypeCatalog::known(Oid oid) const {
  const auto found = types_.find(oid);
  return found == types_.end() ? nullptr : found->second;
}

std::shared_ptr<const Type> TypeCatalog::resolve(Connection& sql, Oid oid) {
  if (auto type = known(oid)) return type;
  // Types such as point and int2vector have elements too, but do not print as arrays.
  const Result result = sql.query(
      "SELECT format_type(t.oid, NULL), t.typbasetype, coalesce(e.oid, 0), e.typdelim"
      "  FROM pg_type t LEFT JOIN pg_type e"
      "    ON e.oid = t.typelem AND t.typoutput = 'array_out'::regproc"
      " WHERE t.oid = $1",
      {std::to_string(oid)});
  if (result.empty()) return nullptr;

  const ResultRow row = result.front();
  std::shared_ptr<const Type> type;
  if (const Oid base = row.oid(1); base != 0) {
    type = resolve(sql, base);
  } else if (row.oid(2) == 0) {
    type = std::make_shared<Type>(Type{kind_of(oid), row.text(0)});
  } else if (auto element = resolve(sql, row.oid(2))) {
    type = std::make_shared<Type>(
        Type{TypeKind::Array, row.text(0), std::move(element), row.letter(3)});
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
