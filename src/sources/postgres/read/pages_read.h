#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/schema.h"

namespace tidemark::postgres {

// The part of one leaf that a load has read. It means nothing once the leaf has another filenode.
struct PagesRead {
  static constexpr std::uint64_t kEnd = UINT32_MAX;

  Oid filenode = 0;
  // From each first page to the page after the last. No two touch.
  std::map<std::uint64_t, std::uint64_t> ranges;

  void add(std::uint64_t first, std::uint64_t end) {
    if (const auto next = ranges.extract(end)) end = next.mapped();
    auto after = ranges.lower_bound(first);
    if (after != ranges.begin() && std::prev(after)->second == first)
      first = std::prev(after)->first;
    ranges[first] = end;
  }

  friend bool operator==(const PagesRead&, const PagesRead&) = default;
};

// A snapshot's cursor, by leaf. Stored as "LEAF FILENODE FIRST END FIRST END,LEAF ...".
using LeavesRead = std::map<Oid, PagesRead>;

std::string leaves_read_text(const LeavesRead& leaves);
// Empty if it is malformed.
LeavesRead parse_leaves_read(std::string_view text);

}  // namespace tidemark::postgres
