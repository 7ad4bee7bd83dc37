#include "sources/mysql/values/column_type.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "core/numbers.h"
#include "sources/mysql/sql/tokens.h"

namespace tidemark::mysql {
namespace {

struct NamedType {
  Family family;
  unsigned size = 0;
};

const std::map<std::string, NamedType>& types_by_name() {
  using enum Family;
  static const std::map<std::string, NamedType> all{{"tinyint", {Integer, 1}},
                                                    {"smallint", {Integer, 2}},
                                                    {"mediumint", {Integer, 3}},
                                                    {"int", {Integer, 4}},
                                                    {"bigint", {Integer, 8}},
                                                    {"decimal", {Decimal}},
                                                    {"float", {Float}},
                                                    {"double", {Double}},
                                                    {"bit", {Bit}},
                                                    {"year", {Year}},
                                                    {"date", {Date}},
                                                    {"time", {Time}},
                                                    {"datetime", {DateTime}},
                                                    {"timestamp", {Timestamp}},
                                                    {"char", {Char}},
                                                    {"varchar", {VarChar}},
                                                    {"tinytext", {Text, 1}},
                                                    {"text", {Text, 2}},
                                                    {"mediumtext", {Text, 3}},
                                                    {"longtext", {Text, 4}},
                                                    {"binary", {Binary}},
                                                    {"varbinary", {VarBinary}},
                                                    {"tinyblob", {Blob, 1}},
                                                    {"blob", {Blob, 2}},
                                                    {"mediumblob", {Blob, 3}},
                                                    {"longblob", {Blob, 4}},
                                                    {"enum", {Enum}},
                                                    {"set", {Set}},
                                                    {"json", {Json}},
                                                    {"geometry", {Geometry}},
                                                    {"point", {Geometry, 1}},
                                                    {"linestring", {Geometry}},
                                                    {"polygon", {Geometry}},
                                                    {"multipoint", {Geometry}},
                                                    {"multilinestring", {Geometry}},
                                                    {"multipolygon", {Geometry}},
                                                    {"geomcollection", {Geometry}},
                                                    {"geometrycollection", {Geometry}},
                                                    {"vector", {Vector}},
                                                    {"uuid", {Uuid}},
                                                    {"inet4", {Inet4}},
                                                    {"inet6", {Inet6}}};
  return all;
}

std::string name_of(const ColumnType& type) {
  if (type.family == Family::Geometry && type.size == 0) return "geometry";
  const auto found = std::ranges::find_if(types_by_name(), [&](const auto& named) {
    return named.second.family == type.family &&
           (named.second.size == type.size ||
            (named.second.size == 0 && type.family != Family::Geometry));
  });
  return (found == types_by_name().end() ? "blob" : found->first) +
         (type.is_unsigned ? " unsigned" : "");
}

struct Counterpart {
  TypeKind kind = TypeKind::Text;
  const char* name = "";
  const char* standard_name = "";
  std::int32_t modifier = -1;
};

// The modifier of a character type or a numeric counts the four bytes of a value's header.
Counterpart counterpart_of(const ColumnType& type) {
  const auto size = static_cast<std::int32_t>(type.size);
  const auto scale = static_cast<std::int32_t>(type.scale);
  switch (type.family) {
    case Family::Integer:
      if (size == 8 && type.is_unsigned)
        return {TypeKind::Integer, "numeric", "numeric", (20 << 16) + 4};
      if (size + (type.is_unsigned ? 1 : 0) > 4) return {TypeKind::Integer, "bigint", "int8"};
      if (size + (type.is_unsigned ? 1 : 0) > 2) return {TypeKind::Integer, "integer", "int4"};
      [[fallthrough]];
    case Family::Year: return {TypeKind::Integer, "smallint", "int2"};
    case Family::Decimal:
      return {TypeKind::Numeric, "numeric", "numeric", (size * 65536) + scale + 4};
    case Family::Float: return {TypeKind::Float, "real", "float4"};
    case Family::Double: return {TypeKind::Float, "double precision", "float8"};
    case Family::Bit: return {TypeKind::Text, "bit", "bit", size};
    case Family::Date: return {TypeKind::Date, "date", "date"};
    // MySQL's TIME spans 838 hours either way, which only an interval can hold.
    case Family::Time: return {TypeKind::Time, "interval", "interval"};
    case Family::DateTime:
      return {TypeKind::LocalTimestamp, "timestamp without time zone", "timestamp", scale};
    case Family::Timestamp:
      return {TypeKind::UtcTimestamp, "timestamp with time zone", "timestamptz", scale};
    case Family::Char:
    case Family::VarChar:
      return {TypeKind::Text, "character varying", "varchar", size == 0 ? -1 : size + 4};
    case Family::Text:
    case Family::Enum:
    case Family::Set:
    case Family::Inet4:
    case Family::Inet6: return {TypeKind::Text, "text", "text"};
    case Family::Json: return {TypeKind::Json, "json", "json"};
    case Family::Uuid: return {TypeKind::Text, "uuid", "uuid"};
    default: return {TypeKind::Bytea, "bytea", "bytea"};
  }
}

bool is_one_of(Family family, std::initializer_list<Family> families) {
  return std::ranges::count(families, family) > 0;
}

}  // namespace

std::optional<ColumnType> ColumnType::declared(std::string_view text, const std::string& charset) {
  using enum Family;
  const std::vector<Token> tokens = tokens_of(text, {});
  const auto named =
      tokens.empty() ? types_by_name().end() : types_by_name().find(tokens.front().text);
  // The binlog does not say how many digits the times of MariaDB 5.3 have.
  if (named == types_by_name().end() || text.ends_with("/* mariadb-5.3 */")) return std::nullopt;
  ColumnType type{named->second.family, named->second.size};
  std::vector<unsigned> numbers;
  for (const Token& token : tokens) {
    if (token.kind == Token::Kind::Text) type.labels.push_back(token.text);
    if (const auto number = parse_integer<unsigned>(token.text);
        number && token.kind == Token::Kind::Word)
      numbers.push_back(*number);
    if (token.is("unsigned") && type.family == Integer) type.is_unsigned = true;
  }
  numbers.resize(2);
  if (is_one_of(type.family, {Decimal, Bit, Char, VarChar, Binary, VarBinary}))
    type.size = numbers[0];
  if (type.family == Decimal) type.scale = numbers[1];
  if (is_one_of(type.family, {Time, DateTime, Timestamp})) type.scale = numbers[0];
  if (is_one_of(type.family, {Char, VarChar, Text, Enum, Set})) type.charset = charset;
  return type;
}

bool ColumnType::holds_all_of(const ColumnType& narrower) const {
  using enum Family;
  if (*this == narrower) return true;
  if (charset != narrower.charset && (charset != "utf8mb4" || narrower.charset == "binary"))
    return false;
  // The longest VARCHAR fits a MEDIUMTEXT in any character set, and a TEXT if it is short.
  const bool fits_text = size > 2 || (size == 2 && narrower.size < 16'384);
  switch (narrower.family) {
    case Integer:
      return family == Integer &&
             (is_unsigned == narrower.is_unsigned ? size >= narrower.size
                                                  : !is_unsigned && size > narrower.size);
    case Decimal:
    case DateTime:
    case Timestamp:
    case Time:
      return family == narrower.family && size >= narrower.size &&
             (family == Decimal ? scale == narrower.scale : scale >= narrower.scale);
    case Char:
      if (family == Char) return size >= narrower.size;
      [[fallthrough]];
    case VarChar: return family == VarChar ? size >= narrower.size : family == Text && fits_text;
    case Text:
      return family == Text && (charset == narrower.charset ? size >= narrower.size
                                                            : size > narrower.size || size == 4);
    case VarBinary:
    case Blob: return family == narrower.family && size >= narrower.size;
    case Enum:
    case Set:
      return family == narrower.family && labels.size() >= narrower.labels.size() &&
             std::ranges::equal(narrower.labels, std::span{labels}.first(narrower.labels.size()));
    default: return false;
  }
}

Column ColumnType::as_column(std::string name) const {
  const Counterpart counterpart = counterpart_of(*this);
  Type type{.kind = counterpart.kind,
            .name = counterpart.name,
            .standard_name = counterpart.standard_name,
            .source_name = name_of(*this)};
  if (family == Family::Enum || family == Family::Set) type.labels = labels;
  return {std::move(name), std::make_shared<Type>(std::move(type)), counterpart.modifier};
}

}  // namespace tidemark::mysql
