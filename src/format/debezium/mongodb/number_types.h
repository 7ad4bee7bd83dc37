// The column `_id` spells 7, 7.0 and Decimal128 7.00 alike, and Debezium's key does not. A delete
// may have no document to tell them apart, and its key must still be the insert's, or compaction
// would keep the insert for good.
//
// So a change from MongoDB has the types of its key's numbers in Event::wal_record, for which it
// has no other use. They say nothing of the values, so they can pass any shape.
#pragma once

#include <cstdint>
#include <string_view>

namespace tidemark::debezium {

struct NumberType {
  enum class Kind : std::uint8_t { ByValue, Double, NegativeZero, Decimal };

  Kind kind = Kind::ByValue;
  // Of a decimal's last digit.
  int exponent = 0;
};

// A queue in 64 bits. It holds 32 doubles or 4 decimals, and any further numbers go by value.
class NumberTypes {
 public:
  NumberTypes() = default;
  explicit NumberTypes(std::uint64_t bits) : bits_{bits} {}
  // Those in a value of Extended JSON.
  static NumberTypes of(std::string_view json);

  [[nodiscard]] std::uint64_t bits() const { return bits_; }

  void push(NumberType type) {
    const bool is_decimal = type.kind == NumberType::Kind::Decimal;
    const unsigned start = size_;
    size_ += kKindBits + (is_decimal ? kExponentBits : 0);
    if (size_ > 64) return;
    const auto exponent = static_cast<std::uint64_t>(is_decimal ? type.exponent + kBias : 0);
    bits_ |= (static_cast<std::uint64_t>(type.kind) | exponent << kKindBits) << start;
  }

  NumberType pop() {
    NumberType type{static_cast<NumberType::Kind>(take(kKindBits))};
    if (type.kind == NumberType::Kind::Decimal) type.exponent = take(kExponentBits) - kBias;
    return type;
  }

 private:
  static constexpr unsigned kKindBits = 2;
  // As Decimal128 stores an exponent.
  static constexpr unsigned kExponentBits = 14;
  static constexpr int kBias = 6176;

  int take(unsigned count) {
    const auto taken = static_cast<int>(bits_ & ((1U << count) - 1));
    bits_ >>= count;
    return taken;
  }

  std::uint64_t bits_ = 0;
  unsigned size_ = 0;
};

}  // namespace tidemark::debezium
