#include "verify/tally.h"

#include <cstring>
#include <unordered_map>
#include <utility>

#include "core/units.h"

namespace tidemark {
namespace {

constexpr std::size_t kSuspectsPerPage = 5000;
constexpr std::uint64_t kBytesPerPass = 4 * kMiB;
constexpr std::uint64_t kBytesPerEntry = 128;

struct RowHeader {
  // Negated for the sink.
  std::uint64_t weight;
  std::uint16_t bucket;
  // As wide as leaves no padding.
  std::uint16_t is_source;
  std::uint32_t id_size;
};

// The finaliser of SplitMix64, so that sums of related values do not cancel.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ bits >> 30U) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ bits >> 27U) * 0x94D049BB133111EBU;
  return bits ^ bits >> 31U;
}

std::uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>{}(text); }

}  // namespace

std::uint64_t digest_of(Row values) {
  std::uint64_t digest = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].has_text()) digest += mix(hash_of(values[i].text()) + i + 1);
  }
  return digest;
}

void Tally::add(Side side, std::string_view id, std::uint64_t digest, std::string_view source_key) {
  const std::uint64_t id_hash = hash_of(id);
  const std::uint64_t weight = mix(mix(id_hash) + digest) | 1U;
  const RowHeader header{
      side == Side::Source ? weight : 0 - weight, static_cast<std::uint16_t>(id_hash % kBuckets),
      static_cast<std::uint16_t>(side == Side::Source), static_cast<std::uint32_t>(id.size())};
  sums_[header.bucket] += header.weight;
  bytes_[header.bucket] += id.size() + kBytesPerEntry;
  record_.resize(sizeof header);
  std::memcpy(record_.data(), &header, sizeof header);
  rows_.append(record_ += id, source_key);
}

void Tally::for_each_page(const std::function<void(const Suspects&)>& on_page) {
  Suspects page;
  for (std::size_t first = 0, end = 0; first < kBuckets; first = end) {
    std::uint64_t bytes = 0;
    for (; end < kBuckets && bytes < kBytesPerPass; ++end)
      bytes += sums_[end] == 0 ? 0 : bytes_[end];
    for (Suspects found = bytes == 0 ? Suspects{} : suspects_in(first, end); !found.empty();) {
      page.insert(found.extract(found.begin()));
      if (page.size() == kSuspectsPerPage) on_page(std::exchange(page, {}));
    }
  }
  if (!page.empty()) on_page(page);
}

Tally::Suspects Tally::suspects_in(std::size_t first_bucket, std::size_t end_bucket) {
  struct Entry {
    std::uint64_t sum = 0;
    std::string source_key;
    bool is_in_source = false;
  };
  std::unordered_map<std::string, Entry> by_id;
  rows_.seek(0);
  while (auto record = rows_.read_next()) {
    RowHeader header{};
    std::memcpy(&header, record->data(), sizeof header);
    if (header.bucket < first_bucket || header.bucket >= end_bucket || sums_[header.bucket] == 0)
      continue;
    record->remove_prefix(sizeof header);
    auto& [sum, source_key, is_in_source] = by_id[std::string{record->substr(0, header.id_size)}];
    sum += header.weight;
    is_in_source = is_in_source || header.is_source != 0;
    if (record->size() > header.id_size) source_key = record->substr(header.id_size);
  }
  Suspects suspects;
  for (auto& [id, entry] : by_id) {
    if (passes_over_sinks_own_ && !entry.is_in_source) {
      has_passed_over_any_ = true;
    } else if (entry.sum != 0) {
      suspects.emplace(id, std::move(entry.source_key));
    }
  }
  return suspects;
}

}  // namespace tidemark
