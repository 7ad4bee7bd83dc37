#pragma once

#include <cstdint>

namespace tidemark::mysql {

// The protocol's numbers for types, in results and in table maps.
enum class FieldType : std::uint8_t {
  Tiny = 1,
  Short = 2,
  Long = 3,
  Float = 4,
  Double = 5,
  Timestamp = 7,
  LongLong = 8,
  Int24 = 9,
  Date = 10,
  Time = 11,
  DateTime = 12,
  Year = 13,
  VarChar = 15,
  Bit = 16,
  Timestamp2 = 17,
  DateTime2 = 18,
  Time2 = 19,
  CompressedBlob = 140,
  CompressedVarChar = 141,
  Vector = 242,
  Json = 245,
  NewDecimal = 246,
  Enum = 247,
  Set = 248,
  Blob = 252,
  String = 254,
  Geometry = 255,
};

constexpr unsigned integer_bytes(FieldType type) {
  switch (type) {
    case FieldType::Tiny: return 1;
    case FieldType::Short: return 2;
    case FieldType::Int24: return 3;
    case FieldType::Long: return 4;
    default: return 8;
  }
}

}  // namespace tidemark::mysql
