#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "core/event.h"
#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::postgres {

// Transaction ids wrap around. Those below 3 are older than all others.
constexpr bool precedes(Xid a, Xid b) {
  return a < 3 || b < 3 ? a < b : static_cast<std::int32_t>(a - b) < 0;
}

// Which committed transactions a snapshot shows.
struct Visibility {
  Xid first_unseen = 0;
  std::vector<Xid> in_progress;

  // From pg_snapshot's text, such as 10:20:10,14.
  static std::optional<Visibility> parse(std::string_view text) {
    const std::vector<std::string_view> parts = split(text, ':');
    const auto end = parts.size() >= 2 ? parse_integer<std::uint64_t>(parts[1]) : std::nullopt;
    if (!end) return std::nullopt;
    Visibility visibility{static_cast<Xid>(*end)};
    for (const std::string_view xid : split(parts.size() > 2 ? parts[2] : "", ',')) {
      visibility.in_progress.push_back(
          static_cast<Xid>(parse_integer<std::uint64_t>(xid).value_or(0)));
    }
    return visibility;
  }

  [[nodiscard]] bool shows(Xid xid) const {
    return precedes(xid, first_unseen) && std::ranges::find(in_progress, xid) == in_progress.end();
  }
};

}  // namespace tidemark::postgres
