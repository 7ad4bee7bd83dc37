#include "sources/mysql/client/gtid_set.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"
#include "core/text.h"
#include "sources/mysql/client/bytes.h"

namespace tidemark::mysql {
namespace {

constexpr std::size_t kUuidLength = 36;
// Far above what any server reaches, and low enough that no sum of them overflows.
constexpr std::uint64_t kHighestNumber = std::uint64_t{1} << 56U;

bool is_domain(std::string_view series) { return series.size() < kUuidLength; }

bool is_uuid(std::string_view text) {
  return std::ranges::equal(
      text, std::string_view{"00000000-0000-0000-0000-000000000000"}, [](char c, char place) {
        return place == '-' ? c == '-' : is_digit(c) || (c >= 'a' && c <= 'f');
      });
}

bool is_tag(std::string_view text) {
  return !text.empty() && text.size() <= 32 && !is_digit(text.front()) &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

std::optional<std::uint64_t> read_number(std::string_view text) {
  const auto number = parse_integer<std::uint64_t>(text);
  return number > 0U && number < kHighestNumber ? number : std::nullopt;
}

}  // namespace

std::optional<Gtid> Gtid::parse(std::string_view text) {
  const auto set = GtidSet::parse(text);
  const std::vector<Gtid> latest = set ? set->latest() : std::vector<Gtid>{};
  return latest.size() == 1 && latest.front().text() == text ? std::optional{latest.front()}
                                                             : std::nullopt;
}

std::string Gtid::text() const {
  return is_domain(series) ? fmt::format("{}-{}-{}", series, server, number)
                           : series + ':' + std::to_string(number);
}

std::string Gtid::writer() const {
  return is_domain(series) ? fmt::format("{}-{}", series, server) : series;
}

std::optional<GtidSet> GtidSet::parse(std::string_view text) {
  GtidSet set;
  const std::string lower = ascii_lower(trim(text));
  for (const std::string_view part : split(lower, ',')) {
    if (!set.add_spelled(trim(part))) return std::nullopt;
  }
  return set;
}

bool GtidSet::add_spelled(std::string_view part) {
  const std::vector<std::string_view> fields = split(part, ':');
  if (fields.size() < 2) {
    const std::vector<std::string_view> numbers = split(part, '-');
    if (numbers.size() != 3) return false;
    const auto domain = parse_integer<std::uint32_t>(numbers[0]);
    const auto server = parse_integer<std::uint32_t>(numbers[1]);
    const auto number = read_number(numbers[2]);
    if (domain && server && number) add({std::to_string(*domain), *number, *server});
    return domain && server && number;
  }
  std::string series{fields.front()};
  if (!is_uuid(series)) return false;
  for (std::size_t i = 1; i < fields.size(); ++i) {
    if (is_tag(fields[i]) && i + 1 < fields.size()) {
      series = fmt::format("{}:{}", fields.front(), fields[i]);
      continue;
    }
    const std::size_t dash = fields[i].find('-');
    const auto first = read_number(fields[i].substr(0, dash));
    const auto last = read_number(fields[i].substr(dash + 1));
    if (!first || last < first) return false;
    add({series, *first}, last.value_or(0));
  }
  return true;
}

std::string GtidSet::text() const {
  std::vector<std::string> parts;
  for (const auto& [name, series] : series_) {
    if (is_domain(name)) {
      parts.push_back(Gtid{name, series.intervals.back().last, series.server}.text());
      continue;
    }
    std::string& part = parts.emplace_back(name);
    for (const auto [first, last] : series.intervals)
      part += first == last ? fmt::format(":{}", first) : fmt::format(":{}-{}", first, last);
  }
  return join(parts, ",");
}

bool GtidSet::covers(const std::string& series, Interval interval) const {
  const auto found = series_.find(series);
  if (found == series_.end()) return false;
  const std::vector<Interval>& intervals = found->second.intervals;
  const auto ours = std::ranges::lower_bound(intervals, interval.last, {}, &Interval::last);
  return ours != intervals.end() && ours->first <= interval.first;
}

bool GtidSet::contains(const Gtid& gtid) const {
  return covers(gtid.series, {gtid.number, gtid.number});
}

bool GtidSet::contains(const GtidSet& other) const {
  return std::ranges::all_of(other.series_, [this](const auto& series) {
    return std::ranges::all_of(series.second.intervals,
                               [&](Interval interval) { return covers(series.first, interval); });
  });
}

void GtidSet::add(const Gtid& first, std::uint64_t last) {
  Series& series = series_[first.series];
  std::vector<Interval>& intervals = series.intervals;
  if (intervals.empty() || last > intervals.back().last) series.server = first.server;
  Interval joined{is_domain(first.series) ? 1 : first.number, last};
  const auto begin = std::ranges::lower_bound(intervals, joined.first - 1, {}, &Interval::last);
  auto end = begin;
  for (; end != intervals.end() && end->first <= joined.last + 1; ++end) {
    joined = {std::min(joined.first, end->first), std::max(joined.last, end->last)};
    size_ -= end->last - end->first + 1;
  }
  intervals.insert(intervals.erase(begin, end), joined);
  size_ += joined.last - joined.first + 1;
}

void GtidSet::add(const GtidSet& other) {
  for (const auto& [name, series] : other.series_) {
    for (const auto [first, last] : series.intervals) add({name, first, series.server}, last);
  }
}

GtidSet GtidSet::before(const Gtid& gtid) const {
  GtidSet earlier;
  for (const auto& [name, series] : series_) {
    const bool is_cut = name == gtid.series;
    for (const auto [first, last] : series.intervals) {
      if (is_cut && first >= gtid.number) break;
      earlier.add({name, first, is_cut ? gtid.server : series.server},
                  is_cut ? std::min(last, gtid.number - 1) : last);
    }
  }
  return earlier;
}

std::vector<Gtid> GtidSet::latest() const {
  std::vector<Gtid> all;
  all.reserve(series_.size());
  for (const auto& [name, series] : series_)
    all.push_back({name, series.intervals.back().last, series.server});
  return all;
}

std::string GtidSet::encoded() const {
  const bool has_tags = std::ranges::any_of(
      series_, [](const auto& series) { return series.first.size() > kUuidLength; });
  // The form with tags has its number, 1, on both sides of the count.
  std::string bytes = little_endian(
      has_tags ? 1 | (series_.size() << 8U) | (std::uint64_t{1} << 56U) : series_.size(), 8);
  for (const auto& [name, series] : series_) {
    std::string digits = name.substr(0, kUuidLength);
    std::erase(digits, '-');
    for (std::size_t i = 0; i < digits.size(); i += 2)
      bytes += static_cast<char>(parse_integer<unsigned>(digits.substr(i, 2), 16).value_or(0));
    const std::string tag = name.substr(std::min(name.size(), kUuidLength + 1));
    if (has_tags) bytes += little_endian(2 * tag.size(), 1) + tag;
    bytes += little_endian(series.intervals.size(), 8);
    for (const auto [first, last] : series.intervals)
      bytes += little_endian(first, 8) + little_endian(last + 1, 8);
  }
  return bytes;
}

}  // namespace tidemark::mysql
