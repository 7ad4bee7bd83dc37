// Strings and numbers as MongoDB's Java driver prints them, byte for byte: keys are hashed to
// choose a partition.
#pragma once

#include <string_view>

#include "format/buffer.h"

namespace tidemark::debezium {

// A JSON string with its quotes.
void write_driver_string(Buffer& out, std::string_view text);
// NaN and the infinities are bare words.
void write_driver_double(Buffer& out, double number);

// The power of ten that the last digit of a number such as 7.00 or 1.5E+3 stands for.
int last_digits_exponent(std::string_view number);
// A Decimal128 without its quotes. Its last digit stands for ten to `exponent`, and `number` has
// only zeros below that.
void write_driver_decimal(Buffer& out, std::string_view number, int exponent);

}  // namespace tidemark::debezium
