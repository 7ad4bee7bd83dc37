#include "sinks/feldera/lateness.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <string>
#include <utility>

#include "core/text.h"
#include "format/json_members.h"
#include "sinks/feldera/queries.h"

namespace tidemark::feldera {
namespace {

constexpr double kSecondsPerDay = 86400;

double leading_number(std::string_view text) {
  return std::strtod(std::string{text}.c_str(), nullptr);
}

// From the schema's "5" or "INTERVAL '1' HOUR", in seconds for the latter. An interval of several
// units counts as its first, and any other form as zero, which errs towards finding rows late.
double allowance(std::string_view lateness) {
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits{
      {{"SECOND", 1},
       {"MINUTE", 60},
       {"HOUR", 3600},
       {"DAY", kSecondsPerDay},
       {"WEEK", 7 * kSecondsPerDay}}};
  const std::vector<std::string_view> parts = split(lateness, '\'');
  if (parts.size() != 3) return leading_number(lateness);
  for (const auto& [unit, seconds] : kUnits) {
    if (trim(parts[2]).starts_with(unit)) return leading_number(parts[1]) * seconds;
  }
  return 0;
}

// A number as it is, and a date, a time or a timestamp in seconds.
double place_in_order(std::string text, const SqlType& type) {
  if (type.name != "DATE" && !type.name.starts_with("TIME")) return leading_number(text);
  std::ranges::replace_if(text, [](char c) { return c == '-' || c == 'T' || c == ':'; }, ' ');
  std::vector<double> parts(type.name == "TIME" ? 3 : 0, 1);
  for (const std::string_view part : split(text, ' ')) parts.push_back(leading_number(part));
  parts.resize(6);
  const std::chrono::sys_days day = std::chrono::year{static_cast<int>(parts[0])} /
                                    static_cast<int>(parts[1]) / static_cast<int>(parts[2]);
  return (static_cast<double>(day.time_since_epoch().count()) * kSecondsPerDay) +
         (parts[3] * 3600) + (parts[4] * 60) + parts[5];
}

}  // namespace

const Field* find_late_column(Api& api, const InputTable& table) {
  for (const Field& field : table.fields) {
    if (!field.lateness) continue;
    double oldest = std::numeric_limits<double>::infinity();
    double newest = -oldest;
    for_each_row(api, table, {&field}, [&](std::string_view row) {
      const std::string_view value = split_json(row).back();
      if (value == "null") return;
      const double place = place_in_order(unquoted_json(value), field.type);
      oldest = std::min(oldest, place);
      newest = std::max(newest, place);
    });
    if (newest - oldest > allowance(*field.lateness)) return &field;
  }
  return nullptr;
}

}  // namespace tidemark::feldera
