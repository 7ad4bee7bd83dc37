#pragma once

#include <cstdint>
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

// As numbers, for formats that count from 1970. The infinities are for the caller to see to.
struct DayAndTime {
  std::int64_t day = 0;
  std::int64_t microsecond = 0;
};
// For one of MySQL's dates or timestamps, whose parts may be zero, or beyond their month.
bool is_real_day(std::string_view text);
std::int64_t read_date(std::string_view text);
std::int64_t read_time(std::string_view text);
// With or without a zone, which must be UTC.
DayAndTime read_timestamp(std::string_view text);

void write_iso_instant(Buffer& out, Timestamp time);

}  // namespace tidemark
