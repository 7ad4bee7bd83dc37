// Values as PostgreSQL spells them, which is what the engine's formats read.
#pragma once

#include <cstdint>

#include "format/buffer.h"
#include "sources/mysql/client/bytes.h"

namespace tidemark::mysql {

// The shortest text that gives the same number back.
void write_float(Buffer& out, float number);
void write_double(Buffer& out, double number);
void write_bytea(Buffer& out, std::string_view bytes);
void write_bits(Buffer& out, std::uint64_t bits, unsigned count);
// Reads a DECIMAL's binary form.
void write_decimal(Buffer& out, Bytes& in, unsigned digits, unsigned scale);

void write_date(Buffer& out, std::uint64_t year, std::uint64_t month, std::uint64_t day);
// These take the server's packed forms: six bits each for seconds and minutes, and then the hours.
// A date-time has five for those, five for the day, and then thirteen months to a year.
void write_packed_time(Buffer& out, std::uint64_t packed);
void write_packed_date(Buffer& out, std::uint64_t date_time);
void write_packed_date_time(Buffer& out, std::uint64_t packed);
// Writes a second's fraction with its point. Unless `is_whole`, trailing zeros are cut, and zero
// writes nothing.
void write_microseconds(Buffer& out, std::uint64_t microseconds, bool is_whole = false);

// The digits of a finite number that give it back, and how many of them stand before the point.
struct Digits {
  std::string digits;
  int point = 0;
  bool is_negative = false;

  [[nodiscard]] std::string fixed() const;
  // Without the exponent.
  [[nodiscard]] std::string mantissa() const;
};
Digits digits_of(double number);

}  // namespace tidemark::mysql
