#pragma once

#include <bit>

#include "format/connect/writer.h"

namespace tidemark::connect {

// Avro's binary encoding, for the schema that avro_schema() gives.
class AvroWriter final : public Writer {
 public:
  using Writer::Writer;

  void boolean(bool value) override { out().append(value ? '\1' : '\0'); }
  void integer(std::int64_t value) override {
    std::uint64_t zigzag = static_cast<std::uint64_t>(value) << 1U ^ (value < 0 ? ~0ULL : 0);
    for (; zigzag >= 0x80; zigzag >>= 7U) out().append(static_cast<char>(zigzag | 0x80U));
    out().append(static_cast<char>(zigzag));
  }
  void float32(float value) override { little_endian(std::bit_cast<std::uint32_t>(value)); }
  void float64(double value) override { little_endian(std::bit_cast<std::uint64_t>(value)); }
  void string(std::string_view text) override { bytes(text); }
  void bytes(std::string_view bytes) override {
    integer(std::ssize(bytes));
    out().append(bytes);
  }
  void begin_items(const Schema& /*schema*/, std::size_t count) override {
    if (count > 0) integer(static_cast<std::int64_t>(count));
  }
  void end_items(const Schema& /*schema*/) override { integer(0); }

 private:
  // A union's default must be of its first branch, so null comes second where there is one.
  void write_null(const Schema& schema) override { integer(schema.default_value ? 1 : 0); }
  void write_presence(const Schema& schema) override { integer(schema.default_value ? 0 : 1); }

  template <typename Bits>
  void little_endian(Bits bits) {
    for (std::size_t i = 0; i < sizeof bits; ++i) out().append(static_cast<char>(bits >> (8 * i)));
  }
};

}  // namespace tidemark::connect
