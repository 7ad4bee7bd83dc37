// Feldera reads a DOUBLE with serde_json's default parser, which is not exact: it converts the
// digits to a double as a 64-bit integer, and then multiplies or divides by a power of ten,
// rounding each time. About one shortest spelling in ten comes out as a neighbouring double. Most
// of those have another spelling that comes out right, and a quoted number is refused, so this
// searches.
#pragma once

#include <string_view>

#include "format/buffer.h"

namespace tidemark::feldera {

// The DOUBLE that Feldera makes of a JSON number. Infinite if it would refuse it as too large.
double read_double(std::string_view number);

// Appends a JSON number that Feldera reads as the double nearest to `number`, or if there is none,
// as the closest that it can. A value that Feldera holds always has one. False if it had
// none. Throws MalformedValue.
bool write_double(Buffer& out, std::string_view number);
// Likewise for a REAL, which Feldera reads as a DOUBLE first. Always exact.
void write_real(Buffer& out, std::string_view number);

}  // namespace tidemark::feldera
