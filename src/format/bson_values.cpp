#include "format/bson_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "core/digest.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/json_members.h"
#include "format/json_text.h"

namespace tidemark {
namespace {

// The library's calendar ends at the year 32767, so whole cycles of 400 years are counted apart.
std::optional<std::string> iso_of_milliseconds(std::string_view digits) {
  constexpr std::int64_t kCycle = std::int64_t{146'097} * 86'400'000;
  const auto count = parse_integer<std::int64_t>(digits);
  if (!count) return std::nullopt;
  const std::chrono::sys_time<std::chrono::milliseconds> time{
      std::chrono::milliseconds{*count % kCycle}};
  const auto midnight = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day day{midnight};
  const std::chrono::hh_mm_ss clock{time - midnight};
  const std::int64_t year = static_cast<int>(day.year()) + (*count / kCycle * 400);
  return fmt::format(
      "{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z",
      year >= 0 && year <= 9999 ? fmt::format("{:04}", year) : fmt::format("{:+05}", year),
      static_cast<unsigned>(day.month()), static_cast<unsigned>(day.day()), clock.hours().count(),
      clock.minutes().count(), clock.seconds().count(), clock.subseconds().count());
}

std::optional<std::string> uuid_of_base64(std::string_view text) {
  const auto bytes = decode_base64(text);
  if (!bytes || bytes->size() != 16) return std::nullopt;
  std::string uuid = hex(*bytes);
  for (const std::size_t at : {20U, 16U, 12U, 8U}) uuid.insert(at, 1, '-');
  return uuid;
}

std::optional<std::string> text_if(bool is_valid, std::string_view text) {
  return is_valid ? std::optional{std::string{text}} : std::nullopt;
}

std::optional<std::string> checked_long(std::string_view text) {
  const auto number = parse_integer<std::int64_t>(text);
  return text_if(number && std::to_string(*number) == text, text);
}

std::optional<std::string> checked_fraction(std::string_view text) {
  const bool is_finite =
      text.find_first_not_of("0123456789.eE+-") == std::string_view::npos && is_json(text);
  return text_if(is_finite || text == "NaN" || text == "Infinity" || text == "-Infinity", text);
}

std::optional<std::string> checked_instant(std::string_view text) {
  return text_if(has_shape(text, "0000-00-00T00:00:00.000Z"), text);
}

std::optional<std::string> checked_object_id(std::string_view text) {
  return text_if(has_shape(text, "ffffffffffffffffffffffff"), text);
}

struct BsonWrapper {
  BsonScalar::Kind kind;
  std::string_view before;
  std::string_view after;
  std::optional<std::string> (*read)(std::string_view);
};

constexpr std::array<BsonWrapper, 7> kBsonWrappers{{
    {BsonScalar::Kind::ObjectId, R"({"$oid":")", R"("})", checked_object_id},
    {BsonScalar::Kind::Long, R"({"$numberLong":")", R"("})", checked_long},
    {BsonScalar::Kind::Decimal, R"({"$numberDecimal":")", R"("})", checked_fraction},
    {BsonScalar::Kind::Double, R"({"$numberDouble":")", R"("})", checked_fraction},
    {BsonScalar::Kind::Date, R"({"$date":")", R"("})", checked_instant},
    {BsonScalar::Kind::Date, R"({"$date":{"$numberLong":")", R"("}})", iso_of_milliseconds},
    {BsonScalar::Kind::Uuid, R"({"$binary":{"base64":")", R"(","subType":"04"}})", uuid_of_base64},
}};

// Of the string that `json` starts with, and its quotes.
std::size_t quoted_size(std::string_view json) {
  std::size_t at = 1;
  while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return std::min(at + 1, json.size());
}

}  // namespace

std::optional<std::string> BsonScalar::as_timestamptz() const {
  if (kind != Kind::Date || !is_digit(text.front()) || text.starts_with("0000"))
    return std::nullopt;
  std::string time = text.substr(0, text.find_last_not_of("0Z") + 1);
  if (time.ends_with('.')) time.pop_back();
  std::ranges::replace(time, 'T', ' ');
  return time + "+00";
}

std::optional<BsonScalar> read_bson_scalar(std::string_view json) {
  if (!json.starts_with(R"({"$)")) return std::nullopt;
  for (const auto& [kind, before, after, read] : kBsonWrappers) {
    if (!json.starts_with(before)) continue;
    const std::size_t end = std::min(json.find('"', before.size()), json.size());
    if (!json.substr(end).starts_with(after)) continue;
    if (auto text = read(json.substr(before.size(), end - before.size())))
      return BsonScalar{kind, std::move(*text), end + after.size()};
  }
  return std::nullopt;
}

std::string plain_text(std::string_view item) {
  auto scalar = read_bson_scalar(item);
  return scalar ? std::move(scalar->text) : unquoted_json(item);
}

std::string plain_json(std::string_view json) {
  std::string plain;
  plain.reserve(json.size());
  while (!json.empty()) {
    if (const auto scalar = read_bson_scalar(json)) {
      const bool is_finite = scalar->is_number() && is_digit(scalar->text.back());
      plain += is_finite ? scalar->text : json_string(scalar->text);
      json.remove_prefix(scalar->size);
      continue;
    }
    const std::size_t size = json.starts_with('"') ? quoted_size(json) : 1;
    plain += json.substr(0, size);
    json.remove_prefix(size);
  }
  return plain;
}

}  // namespace tidemark
