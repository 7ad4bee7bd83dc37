#include "format/temporal.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"
#include "format/malformed_value.h"

namespace tidemark {
namespace {

constexpr std::size_t kFractionDigits = 6;

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

int two_digits(std::string_view text, std::size_t at) {
  return ((text[at] - '0') * 10) + (text[at + 1] - '0');
}

template <std::size_t width>
void write_digits(Buffer& out, std::int64_t number) {
  char* const start = out.reserve(width);
  for (std::size_t i = width; i > 0; number /= 10)
    start[--i] = static_cast<char>('0' + (number % 10));
  out.advance_to(start + width);
}

bool pass_infinity(Buffer& out, std::string_view text) {
  if (text != "infinity" && text != "-infinity") return false;
  out.append(text);
  return true;
}

void write_fraction(Buffer& out, std::string_view digits) {
  if (digits.size() > kFractionDigits || !std::ranges::all_of(digits, is_digit)) {
    throw MalformedValue{"a fraction of a second"};
  }
  char* const start = out.reserve(1 + kFractionDigits);
  *start = '.';
  std::fill_n(start + 1, kFractionDigits, '0');
  std::ranges::copy(digits, start + 1);
  out.advance_to(start + 1 + kFractionDigits);
}

int read_iso_year(std::string_view date, std::size_t dash, bool before_christ) {
  // The server's own limit, which keeps counts of days and milliseconds from overflowing.
  constexpr int kLastYear = 5'874'897;
  const auto year = parse_integer<int>(date.substr(0, dash));
  if (!year || *year > kLastYear || !has_shape(date.substr(dash), "-00-00")) {
    throw MalformedValue{"an ISO date"};
  }
  // ISO 8601 has a year zero, which is 1 BC.
  return before_christ ? 1 - *year : *year;
}

void write_calendar_day(Buffer& out, std::string_view text, bool before_christ) {
  if (!before_christ && has_shape(text, "0000-00-00")) {
    out.append(text);
    return;
  }
  const auto dash = std::min(text.find('-'), text.size());
  const int iso_year = read_iso_year(text, dash, before_christ);
  out.append(iso_year < 0 || iso_year > 9999 ? fmt::format("{:+05}", iso_year)
                                             : fmt::format("{:04}", iso_year));
  out.append(text.substr(dash));
}

void write_timestamp(Buffer& out, std::string_view text, bool utc) {
  if (pass_infinity(out, text)) return;
  const bool before_christ = remove_suffix(text, " BC");
  const auto space = text.find(' ');
  if (space == std::string_view::npos || (utc && !remove_suffix(text, "+00"))) {
    throw MalformedValue{"an ISO timestamp"};
  }
  write_calendar_day(out, text.substr(0, space), before_christ);
  out.append('T');
  write_iso_time(out, text.substr(space + 1));
  if (utc) out.append('Z');
}

}  // namespace

void write_iso_date(Buffer& out, std::string_view text) {
  if (pass_infinity(out, text)) return;
  const bool before_christ = remove_suffix(text, " BC");
  write_calendar_day(out, text, before_christ);
}

void write_iso_time(Buffer& out, std::string_view text) {
  constexpr std::string_view kShape = "00:00:00";
  // MySQL's may have a sign, and a third digit of hours.
  for (const std::string_view lead : {"-", "000"}) {
    if (!has_shape(text.substr(0, lead.size()), lead)) continue;
    out.append(text.front());
    text.remove_prefix(1);
  }
  const std::string_view whole = text.substr(0, kShape.size());
  std::string_view fraction = text.substr(whole.size());
  if (!has_shape(whole, kShape) || (!fraction.empty() && fraction.front() != '.')) {
    throw MalformedValue{"an ISO time"};
  }
  if (!fraction.empty()) fraction.remove_prefix(1);
  out.append(whole);
  write_fraction(out, fraction);
}

void write_iso_local_timestamp(Buffer& out, std::string_view text) {
  write_timestamp(out, text, false);
}

void write_iso_utc_timestamp(Buffer& out, std::string_view text) {
  write_timestamp(out, text, true);
}

void write_iso_interval(Buffer& out, std::string_view text) {
  if (pass_infinity(out, text)) return;
  const auto allowed = [](char c) {
    return is_digit(c) || std::string_view{"-.PYMDTHS"}.find(c) != std::string_view::npos;
  };
  if (!text.starts_with('P') || !std::ranges::all_of(text, allowed)) {
    throw MalformedValue{"an ISO 8601 duration"};
  }
  const auto point = static_cast<std::size_t>(std::ranges::find(text, '.') - text.begin());
  out.append(text.substr(0, point));
  if (point == text.size()) return;
  if (!remove_suffix(text, "S")) throw MalformedValue{"an ISO 8601 duration"};
  write_fraction(out, text.substr(point + 1));
  out.append('S');
}

bool is_real_day(std::string_view text) {
  if (!has_shape(text.substr(0, 10), "0000-00-00")) return false;
  const int year = (two_digits(text, 0) * 100) + two_digits(text, 2);
  return year > 0 && (std::chrono::year{year} / two_digits(text, 5) / two_digits(text, 8)).ok();
}

std::int64_t read_date(std::string_view text) {
  const bool before_christ = remove_suffix(text, " BC");
  const auto dash = std::min(text.find('-'), text.size());
  // The library's years end at 32767, and the calendar repeats every 400.
  constexpr std::int64_t kDaysIn400Years = 146'097;
  const int iso_year = read_iso_year(text, dash, before_christ);
  const std::chrono::sys_days day =
      std::chrono::year{iso_year % 400} / two_digits(text, dash + 1) / two_digits(text, dash + 4);
  return day.time_since_epoch().count() + (iso_year / 400 * kDaysIn400Years);
}

std::int64_t read_time(std::string_view text) {
  constexpr std::string_view kShape = "00:00:00.000000";
  if (text.size() < 8 || !has_shape(text, kShape.substr(0, text.size()))) {
    throw MalformedValue{"an ISO time"};
  }
  std::int64_t time =
      (two_digits(text, 0) * 3600) + (two_digits(text, 3) * 60) + two_digits(text, 6);
  for (std::size_t i = 9; i < kShape.size(); ++i)
    time = (time * 10) + (i < text.size() ? text[i] - '0' : 0);
  return time;
}

DayAndTime read_timestamp(std::string_view text) {
  const bool before_christ = remove_suffix(text, " BC");
  remove_suffix(text, "+00");
  const auto space = text.find(' ');
  if (space == std::string_view::npos) throw MalformedValue{"an ISO timestamp"};
  const std::string_view date = text.substr(0, space);
  return {before_christ ? read_date(std::string{date} + " BC") : read_date(date),
          read_time(text.substr(space + 1))};
}

void write_iso_instant(Buffer& out, Timestamp time) {
  const auto midnight = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day day{midnight};
  const std::chrono::hh_mm_ss clock{time - midnight};
  const int year = static_cast<int>(day.year());
  if (year >= 0 && year <= 9999) {
    write_digits<4>(out, year);
  } else {
    out.append(fmt::format("{:04}", year));
  }
  out.append('-');
  write_digits<2>(out, static_cast<unsigned>(day.month()));
  out.append('-');
  write_digits<2>(out, static_cast<unsigned>(day.day()));
  out.append('T');
  write_digits<2>(out, clock.hours().count());
  out.append(':');
  write_digits<2>(out, clock.minutes().count());
  out.append(':');
  write_digits<2>(out, clock.seconds().count());
  out.append('.');
  write_digits<kFractionDigits>(out, clock.subseconds().count());
  out.append('Z');
}

}  // namespace tidemark
