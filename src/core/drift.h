#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>

namespace tidemark {

// What a copy job does about rows that the source lacks. A sink that cannot list its keys is
// truncated instead of swept. The numbers are stored.
enum class Removal : std::uint8_t { None, InMirrors, Everywhere, Truncate };

// A change to a table's rows that is not in the stream.
struct Drift {
  // What happened, worded to follow the table's name in a message.
  std::string reason;
  Removal removal = Removal::None;
  // Only mirrors need mending: a log's events are still true, as after a column's rename.
  bool only_mirrors = false;
  // The catalog cannot tell this drift from something harmless, so it is no cause to stop.
  bool uncertain = false;
  // It brings rows or columns and changes no value, so it takes no row out of a sink's filter.
  bool only_adds = false;
  // The numbers of the columns that have new values. A sink may key or route rows by one of them.
  std::set<int> rewritten;
  // Though it is only a doubt, a mirror that cannot be mended in place counts as wrong.
  bool must_be_checked = false;

  [[nodiscard]] bool may_change_values() const { return !only_adds && !only_mirrors; }

  friend bool operator==(const Drift&, const Drift&) = default;
};

// Merges two drifts into one whose remedy cures both.
inline std::optional<Drift> worse(std::optional<Drift> a, std::optional<Drift> b) {
  if (!a || !b) return a ? a : b;
  a->rewritten.merge(b->rewritten);
  return Drift{a->uncertain || a->only_mirrors ? b->reason : a->reason,
               std::max(a->removal, b->removal),
               a->only_mirrors && b->only_mirrors,
               a->uncertain && b->uncertain,
               !a->may_change_values() && !b->may_change_values(),
               std::move(a->rewritten),
               a->must_be_checked || b->must_be_checked};
}

}  // namespace tidemark
