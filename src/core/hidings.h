#pragma once

#include <algorithm>
#include <set>
#include <string>

namespace tidemark {

// What a sink's rules hide of one table, as digests that may be stored. They are of the rules and
// not of the columns, so that DDL does not change them.
struct Hidings {
  // One for each exclusion, mask, path into JSON and `include` list.
  std::set<std::string> hidden;
  // One for each entry of an `include` list.
  std::set<std::string> included;

  [[nodiscard]] bool may_hide_more_than(const Hidings& other) const {
    return !std::ranges::includes(other.hidden, hidden) ||
           (!included.empty() && !std::ranges::includes(included, other.included));
  }
  // Keeps only what `other` hides too.
  void loosen_to(const Hidings& other) {
    std::erase_if(hidden, [&](const std::string& one) { return !other.hidden.contains(one); });
    included.insert(other.included.begin(), other.included.end());
  }

  friend bool operator==(const Hidings&, const Hidings&) = default;
};

}  // namespace tidemark
