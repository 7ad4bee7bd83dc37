#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/text.h"

namespace tidemark::debezium {

inline std::uint32_t java_hash_buckets(std::size_t entries, std::uint32_t initial_capacity = 16) {
  std::uint32_t buckets = std::bit_ceil(initial_capacity);
  while (4 * entries > 3 * std::size_t{buckets}) buckets *= 2;
  return buckets;
}

// Entries of one bucket keep their order.
template <typename Entry, typename BucketOf>
void sort_by_bucket(std::vector<Entry>& entries, BucketOf bucket_of) {
  std::multimap<std::int64_t, Entry> sorted;
  for (Entry& entry : entries) {
    const std::int64_t bucket = bucket_of(entry);
    sorted.emplace(bucket, std::move(entry));
  }
  entries.clear();
  for (auto& [bucket, entry] : sorted) entries.push_back(std::move(entry));
}

// Rearranges entries from the order of their insertion to that in which a Java HashMap yields them.
template <typename Mapped>
void sort_as_java_hash_map(std::vector<std::pair<std::string, Mapped>>& entries) {
  const std::uint32_t buckets = java_hash_buckets(entries.size());
  sort_by_bucket(entries, [buckets](const auto& entry) {
    std::uint32_t hash = 0;
    for (const char16_t unit : utf16(entry.first)) hash = (hash * 31) + unit;
    return (hash ^ hash >> 16U) % buckets;
  });
}

}  // namespace tidemark::debezium
