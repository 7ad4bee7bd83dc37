#pragma once

#include <string_view>

#include "core/time.h"
#include "format/buffer.h"

// From what the server prints under DateStyle ISO, TimeZone UTC and IntervalStyle iso_8601, to
// ISO 8601 with six fraction digits. Text is rearranged and never computed, so nothing is rounded.
// The infinities pass through. No quotes are written. Throws MalformedValue.
namespace tidemark {

void write_iso_date(Buffer& out, std::string_view text);
void write_iso_time(Buffer& out, std::string_view text);
void write_iso_local_timestamp(Buffer& out, std::string_view text);
void write_iso_utc_timestamp(Buffer& out, std::string_view text);
void write_iso_interval(Buffer& out, std::string_view text);

void write_iso_instant(Buffer& out, Timestamp time);

}  // namespace tidemark
