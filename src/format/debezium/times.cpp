#include <fmt/core.h>

#include <array>
#include <limits>

#include "format/debezium/mapping.h"
#include "format/malformed_value.h"
#include "format/temporal.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

constexpr std::int64_t kMicrosecondsInDay = 86'400'000'000;
constexpr std::string_view kUseIsoStrings =
    R"(set times = "isostring" under the sink's [debezium])";

enum class Unit : std::uint8_t { Milli, Micro, Nano };

Schema time_schema(Kind kind, std::string_view name, bool connects_own = false) {
  return named(
      kind, fmt::format("{}.{}",
                        connects_own ? "org.apache.kafka.connect.data" : "io.debezium.time", name));
}

// Nothing for a finite value, and otherwise whether it is the positive one.
std::optional<bool> infinity_in(std::string_view text) {
  return text.ends_with('y') ? std::optional{!text.starts_with('-')} : std::nullopt;
}

// Keeps `digits` of a six-digit fraction at the end, or else as few as are needed.
std::string_view with_fraction(std::string_view text, std::optional<std::size_t> digits) {
  text = text.substr(0, digits ? text.size() - 6 + *digits : text.find_last_not_of('0') + 1);
  return text.substr(0, text.size() - (text.ends_with('.') ? 1 : 0));
}

void write_with_z(Writer& out, Buffer& text, std::size_t keep) {
  text.shrink_to(keep);
  text.append('Z');
  out.string(text.view());
}

std::int64_t count_in(Unit unit, DayAndTime time) {
  if (unit == Unit::Milli)
    return (time.day * (kMicrosecondsInDay / 1000)) + (time.microsecond / 1000);
  std::int64_t count = 0;
  if (__builtin_mul_overflow(time.day, kMicrosecondsInDay, &count) ||
      __builtin_add_overflow(count, time.microsecond, &count) ||
      __builtin_mul_overflow(count, unit == Unit::Nano ? 1000 : 1, &count)) {
    throw CannotConvert{"too far from 1970 to count in 64 bits", kUseIsoStrings};
  }
  return count;
}

Mapping map_date(Times mode) {
  if (mode == Times::IsoString) {
    return make_mapping(
        time_schema(Kind::String, "IsoDate"),
        [](Writer& out, std::string_view text) {
          Buffer& iso = out.fresh_scratch();
          if (const auto positive = infinity_in(text)) {
            iso.append(*positive ? "-5877611-06-21" : "-5877611-06-22");
          } else {
            write_iso_date(iso, text);
          }
          write_with_z(out, iso, iso.size());
        },
        "1970-01-01");
  }
  return make_mapping(
      time_schema(Kind::Int32, "Date", mode == Times::Connect),
      [](Writer& out, std::string_view text) {
        const auto positive = infinity_in(text);
        out.integer(positive ? -2'147'472'691 - static_cast<int>(*positive) : read_date(text));
      },
      "1970-01-01");
}

Unit unit_for(Times mode, std::int32_t precision, bool is_time_of_day) {
  if (mode == Times::Nanoseconds) return Unit::Nano;
  const bool adapts =
      mode == Times::Adaptive || (mode == Times::AdaptiveTimeMicroseconds && !is_time_of_day);
  return mode == Times::Connect || (adapts && precision >= 0 && precision <= 3) ? Unit::Milli
                                                                                : Unit::Micro;
}

Schema counted_schema(Kind kind, Unit unit, std::string_view name, Times mode) {
  constexpr std::array kPrefixes{"", "Micro", "Nano"};
  return time_schema(kind, fmt::format("{}{}", kPrefixes.at(static_cast<std::size_t>(unit)), name),
                     mode == Times::Connect);
}

Mapping map_time_of_day(Times mode, std::int32_t precision) {
  if (mode == Times::IsoString) {
    return make_mapping(
        time_schema(Kind::String, "IsoTime"),
        [](Writer& out, std::string_view text) {
          Buffer& iso = out.fresh_scratch();
          write_iso_time(iso, text);
          write_with_z(out, iso, with_fraction(iso.view(), std::nullopt).size());
        },
        "00:00:00");
  }
  const Unit unit = unit_for(mode, precision, true);
  return make_mapping(
      counted_schema(unit == Unit::Milli ? Kind::Int32 : Kind::Int64, unit, "Time", mode),
      [unit](Writer& out, std::string_view text) {
        out.integer(count_in(unit, {0, read_time(text)}));
      },
      "00:00:00");
}

std::int64_t infinite_count(Unit unit, bool positive) {
  using Limits = std::numeric_limits<std::int64_t>;
  if (unit == Unit::Nano) return positive ? Limits::max() : Limits::min();
  return (positive ? 9'223'372'036'825'200'000 : -9'223'372'036'832'400'000) /
         (unit == Unit::Milli ? 1000 : 1);
}

Mapping map_timestamp(Times mode, std::int32_t precision) {
  constexpr const char* kZero = "1970-01-01 00:00:00";
  if (mode == Times::IsoString) {
    return make_mapping(
        time_schema(Kind::String, "IsoTimestamp"),
        [](Writer& out, std::string_view text) {
          if (const auto positive = infinity_in(text)) {
            out.string(*positive ? "+294247-01-10T04:00:25.2Z" : "-290308-12-21T19:59:27.6Z");
            return;
          }
          Buffer& iso = out.fresh_scratch();
          write_iso_local_timestamp(iso, text);
          write_with_z(out, iso, with_fraction(iso.view(), std::nullopt).size());
        },
        kZero);
  }
  const Unit unit = unit_for(mode, precision, false);
  return make_mapping(
      counted_schema(Kind::Int64, unit, "Timestamp", mode),
      [unit](Writer& out, std::string_view text) {
        const auto positive = infinity_in(text);
        out.integer(positive ? infinite_count(unit, *positive)
                             : count_in(unit, read_timestamp(text)));
      },
      kZero);
}

Mapping map_zoned_timestamp(std::int32_t precision) {
  const auto digits = static_cast<std::size_t>(precision < 0 ? 6 : precision);
  return {time_schema(Kind::String, "ZonedTimestamp"),
          [digits](Writer& out, std::string_view text) {
            if (infinity_in(text)) {
              out.string(text);
              return;
            }
            Buffer& iso = out.fresh_scratch();
            write_iso_utc_timestamp(iso, text);
            write_with_z(out, iso,
                         with_fraction(iso.view().substr(0, iso.size() - 1), digits).size());
          },
          [](Writer& out) { out.string("1970-01-01T00:00:00Z"); }};
}

void write_zoned_time(Writer& out, std::string_view text) {
  const auto sign = text.find_first_of("+-");
  if (sign == std::string_view::npos || text.size() - sign > 9)
    throw MalformedValue{"a time with a zone"};
  std::string offset{text.substr(sign + 1)};
  offset += std::string_view{"00:00:00"}.substr(offset.size());
  const std::int64_t shift = text[sign] == '+' ? -read_time(offset) : read_time(offset);
  const std::int64_t time =
      (read_time(text.substr(0, sign)) + shift + kMicrosecondsInDay) % kMicrosecondsInDay;
  const std::int64_t second = time / 1'000'000;
  Buffer& iso = out.fresh_scratch();
  iso.append(fmt::format("{:02}:{:02}:{:02}.{:06}", second / 3600, second / 60 % 60, second % 60,
                         time % 1'000'000));
  write_with_z(out, iso, with_fraction(iso.view(), std::nullopt).size());
}

// Years, months, days, hours, minutes and seconds, each as the server printed it.
std::array<std::string_view, 6> interval_parts(std::string_view text) {
  if (infinity_in(text))
    throw CannotConvert{"an infinite interval", "exclude the column, or use format json"};
  if (!text.starts_with('P')) throw MalformedValue{"an ISO 8601 duration"};
  constexpr std::string_view kLetters = "YMDHMS";
  std::array<std::string_view, 6> parts{"0", "0", "0", "0", "0", "0"};
  std::size_t first_letter = 0;
  for (text.remove_prefix(1); !text.empty();) {
    const auto end = text.find_first_not_of("-.0123456789");
    const auto part = end < text.size() ? kLetters.find(text[end], first_letter) : end;
    if (text.starts_with('T')) {
      first_letter = 3;
    } else if (part < parts.size()) {
      parts.at(part) = text.substr(0, end);
    } else {
      throw MalformedValue{"an ISO 8601 duration"};
    }
    text.remove_prefix(end + 1);
  }
  return parts;
}

Mapping map_interval(Intervals mode) {
  if (mode == Intervals::String) {
    return make_mapping(
        time_schema(Kind::String, "Interval"),
        [](Writer& out, std::string_view text) {
          const auto p = interval_parts(text);
          out.string(fmt::format("P{}Y{}M{}DT{}H{}M{}S", p[0], p[1], p[2], p[3], p[4], p[5]));
        },
        "PT0S");
  }
  return make_mapping(
      time_schema(Kind::Int64, "MicroDuration"),
      [](Writer& out, std::string_view text) {
        // In doubles and in this order, to round as Debezium does.
        constexpr std::array kFactors{12.0, 365.25 / 12, 24.0, 60.0, 60.0, 1e6};
        const auto parts = interval_parts(text);
        double total = 0;
        for (std::size_t i = 0; i < parts.size(); ++i) {
          total = (total + read_float<double>(parts.at(i))) * kFactors.at(i);
        }
        if (std::abs(total) >= 0x1p63) {
          throw CannotConvert{"too long to count in 64 bits",
                              R"(set intervals = "string" under the sink's [debezium])"};
        }
        out.integer(static_cast<std::int64_t>(total));
      },
      "PT0S");
}

}  // namespace

std::optional<Mapping> map_time(std::string_view type, std::int32_t modifier,
                                const Options& options) {
  if (type == "date") return map_date(options.times);
  if (type == "time") return map_time_of_day(options.times, modifier);
  if (type == "timestamp") return map_timestamp(options.times, modifier);
  if (type == "timestamptz") return map_zoned_timestamp(modifier);
  if (type == "timetz") {
    return make_mapping(time_schema(Kind::String, "ZonedTime"), write_zoned_time, "00:00:00+00");
  }
  if (type == "interval") return map_interval(options.intervals);
  return std::nullopt;
}

}  // namespace tidemark::debezium
