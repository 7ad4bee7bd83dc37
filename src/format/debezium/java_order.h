#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/text.h"

namespace tidemark::debezium {

// Rearranges entries from the order of their insertion to that in which a Java HashMap yields them.
template <typename Mapped>
void sort_as_java_hash_map(std::vector<std::pair<std::string, Mapped>>& entries) {
  std::uint32_t buckets = 16;
  while (entries.size() > buckets / 4 * 3) buckets *= 2;
  std::ranges::stable_sort(entries, {}, [buckets](const auto& entry) {
    std::uint32_t hash = 0;
    for (const char16_t unit : utf16(entry.first)) hash = (hash * 31) + unit;
    return (hash ^ hash >> 16U) % buckets;
  });
}

}  // namespace tidemark::debezium
