#include "config/column_mask.h"

#include <utility>

#include "core/numbers.h"

namespace tidemark {
namespace {

bool is_plain_text(const Type& type) {
  return type.standard_name == "text" || type.standard_name == "varchar" ||
         type.standard_name == "bpchar";
}

std::optional<std::string> blank_of(const Type& type) {
  switch (type.kind) {
    case TypeKind::Bool: return "f";
    case TypeKind::Integer:
    case TypeKind::Float:
    case TypeKind::Numeric: return "0";
    case TypeKind::Date: return "1970-01-01";
    case TypeKind::LocalTimestamp: return "1970-01-01 00:00:00";
    case TypeKind::Array: return "{}";
    default: return is_plain_text(type) ? std::optional{""} : std::nullopt;
  }
}

bool holds(const Type& type, const std::string& text) {
  if (is_plain_text(type) || text == blank_of(type)) return true;
  const auto number = parse_integer<std::int64_t>(text);
  if (!number || std::to_string(*number) != text) return false;
  if (type.standard_name == "int2") return std::in_range<std::int16_t>(*number);
  if (type.standard_name == "int8") return true;
  return (type.standard_name == "int4" || type.standard_name == "float8") &&
         std::in_range<std::int32_t>(*number);
}

}  // namespace

bool may_hold_json(const Type& type) { return type.kind == TypeKind::Json || is_plain_text(type); }

Mask fitted_mask(Mask mask, const Type& type) {
  if (mask.kind == Mask::Kind::Blank) {
    const std::optional<std::string> blank = blank_of(type);
    return blank ? Mask{Mask::Kind::Replace, *blank} : Mask{};
  }
  if (mask.kind == Mask::Kind::Replace && !holds(type, mask.text)) mask.kind = Mask::Kind::Constant;
  return mask;
}

Column masked_column(Column column, const Mask& fitted) {
  static const auto text = std::make_shared<Type>(Type{.name = "text", .standard_name = "text"});
  column.default_sql.reset();
  if (fitted.kind == Mask::Kind::Null) {
    column.nullable = true;
  } else if (fitted.kind != Mask::Kind::Replace || is_plain_text(*column.type)) {
    column.type = text;
    column.type_modifier = -1;
  }
  return column;
}

}  // namespace tidemark
