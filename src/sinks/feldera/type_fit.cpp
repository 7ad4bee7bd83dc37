#include "sinks/feldera/type_fit.h"

#include <algorithm>
#include <array>
#include <optional>

namespace tidemark::feldera {
namespace {

constexpr int kMostDecimalDigits = 38;

struct IntegerType {
  std::string_view postgres;
  std::string_view feldera;
  int digits;
};

// Narrowest first.
constexpr std::array<IntegerType, 4> kIntegers{{{"", "TINYINT", 3},
                                                {"smallint", "SMALLINT", 5},
                                                {"integer", "INTEGER", 10},
                                                {"bigint", "BIGINT", 19}}};

// MySQL's BIGINT UNSIGNED.
constexpr IntegerType kUnsigned{"numeric", "DECIMAL", 20};

const IntegerType& integer_type(const Type& source) {
  if (source.name == kUnsigned.postgres) return kUnsigned;
  const auto* const found = std::ranges::find(kIntegers, source.name, &IntegerType::postgres);
  return found == kIntegers.end() ? kIntegers.back() : *found;
}

// Null for any other type. The unsigned ones have a U in front.
const IntegerType* integer_type(const SqlType& target) {
  const std::string_view name =
      std::string_view{target.name}.substr(target.name.starts_with('U') ? 1 : 0);
  const auto* const found = std::ranges::find(kIntegers, name, &IntegerType::feldera);
  return found == kIntegers.end() ? nullptr : found;
}

const Type& innermost(const Type& type) { return type.element ? innermost(*type.element) : type; }

// Nothing for a numeric without a declared precision. The scale may be negative.
std::optional<Digits> declared_digits(std::int32_t type_modifier) {
  if (type_modifier < 4) return std::nullopt;
  const int precision = (type_modifier - 4) / 65536;
  const int scale = ((type_modifier - 4 + 1024) % 2048) - 1024;
  return Digits{std::max(precision - scale, 0), std::max(scale, 0)};
}

Fit always_if(bool enough_digits) { return enough_digits ? Fit::Always : Fit::LosesDigits; }

Fit fit_integer(const IntegerType& source, const SqlType& target) {
  if (const IntegerType* const integer = integer_type(target)) {
    return always_if(integer->digits >= source.digits);
  }
  if (target.name == "DECIMAL") return always_if(target.holds({source.digits}));
  if (target.name == "DOUBLE") return always_if(source.digits <= 15);
  return target.name == "REAL" ? always_if(source.digits <= 6) : Fit::Never;
}

Fit fit_numeric(std::int32_t type_modifier, const SqlType& target) {
  const bool is_float = target.name == "DOUBLE" || target.name == "REAL";
  if (is_float || integer_type(target) != nullptr) return Fit::LosesDigits;
  if (target.name != "DECIMAL") return Fit::Never;
  const auto digits = declared_digits(type_modifier);
  return digits ? always_if(target.holds(*digits)) : Fit::DependsOnValue;
}

SqlType natural_scalar(const Type& type, std::int32_t type_modifier) {
  switch (type.kind) {
    case TypeKind::Bool: return {"BOOLEAN"};
    case TypeKind::Integer:
      if (&integer_type(type) == &kUnsigned)
        return {.name = "DECIMAL", .precision = kUnsigned.digits};
      return {std::string{integer_type(type).feldera}};
    case TypeKind::Float: return {type.name == "real" ? "REAL" : "DOUBLE"};
    case TypeKind::Json: return {"VARIANT"};
    case TypeKind::Bytea: return {"VARBINARY"};
    case TypeKind::Date:
      return {"DATE"};
      // MySQL's is not a time of day.
    case TypeKind::Time: return {type.source_name.empty() ? "TIME" : "VARCHAR"};
    case TypeKind::LocalTimestamp:
    case TypeKind::UtcTimestamp: return {"TIMESTAMP"};
    case TypeKind::Numeric:
      if (const auto digits = declared_digits(type_modifier);
          digits && digits->whole + digits->fraction <= kMostDecimalDigits) {
        return {.name = "DECIMAL",
                .precision = digits->whole + digits->fraction,
                .scale = digits->fraction};
      }
      return {"VARCHAR"};
    default: return {type.name == "uuid" ? "UUID" : "VARCHAR"};
  }
}

Fit fit_type(const Type& source, std::int32_t type_modifier, const SqlType& target) {
  if (target.is_string() || target.name == "VARIANT") return Fit::Always;
  switch (source.kind) {
    case TypeKind::Array:
      // PostgreSQL does not declare how many dimensions an array has.
      if (!target.component) return Fit::Never;
      return fit_type(*source.element, type_modifier,
                      source.element->element ? *target.component : target.innermost());
    case TypeKind::Integer: return fit_integer(integer_type(source), target);
    case TypeKind::Numeric: return fit_numeric(type_modifier, target);
    case TypeKind::Float:
      if (target.name == "REAL") return always_if(source.name == "real");
      return target.name == "DOUBLE" ? Fit::Always : Fit::Never;
    case TypeKind::Bytea: return target.is_binary() ? Fit::Always : Fit::Never;
    default:
      const bool zoned = source.kind == TypeKind::UtcTimestamp && target.name == "TIMESTAMP_TZ";
      return zoned || target.name == natural_scalar(source, type_modifier).name ? Fit::Always
                                                                                : Fit::Never;
  }
}

}  // namespace

SqlType natural_type(const Column& column, bool in_key) {
  SqlType type = natural_scalar(innermost(*column.type), column.type_modifier);
  for (const Type* level = column.type.get(); level->element; level = level->element.get()) {
    type = {.name = "ARRAY", .component = std::make_shared<SqlType>(type)};
  }
  // The compiler refuses these two in a key.
  return in_key && (type.component || type.name == "VARIANT") ? SqlType{"VARCHAR"} : type;
}

Fit fit(const Column& column, const SqlType& target) {
  return fit_type(*column.type, column.type_modifier, target);
}

}  // namespace tidemark::feldera
