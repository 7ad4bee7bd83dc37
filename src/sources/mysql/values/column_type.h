#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/schema.h"

namespace tidemark::mysql {

// Kinds of column type. Types that differ only in size, such as TINYINT and INT, share a family.
enum class Family : std::uint8_t {
  Integer,
  Decimal,
  Float,
  Double,
  Bit,
  Year,
  Date,
  Time,
  DateTime,
  Timestamp,
  Char,
  VarChar,
  Text,
  Binary,
  VarBinary,
  Blob,
  Enum,
  Set,
  Json,
  Geometry,
  Vector,
  // MariaDB's. In the binlog they look like Binary.
  Uuid,
  Inet4,
  Inet6,
};

// A column's type, whether the catalog, the binlog or a result has told of it.
struct ColumnType {
  Family family = Family::Blob;
  // The bytes of an integer or a binary string, the digits of a decimal, the bits of a bit string,
  // the characters of a text, or the bytes of a TEXT's or a BLOB's length. For a geometry, 1 if it
  // is a point.
  unsigned size = 0;
  // The digits after the point, of a number or of a second.
  unsigned scale = 0;
  bool is_unsigned = false;
  // The character set of a text, or of an ENUM's or a SET's labels.
  std::string charset;
  std::vector<std::string> labels;

  // From information_schema's COLUMN_TYPE. Nothing if it cannot be streamed.
  static std::optional<ColumnType> declared(std::string_view text, const std::string& charset);

  // Whether each value of `narrower` is one of this type too, with the same text.
  [[nodiscard]] bool holds_all_of(const ColumnType& narrower) const;
  // The engine knows types by PostgreSQL's names, and values by its text.
  [[nodiscard]] Column as_column(std::string name) const;

  friend bool operator==(const ColumnType&, const ColumnType&) = default;
};

}  // namespace tidemark::mysql
