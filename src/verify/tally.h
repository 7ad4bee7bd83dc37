#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/event.h"
#include "os/record_file.h"

namespace tidemark {

// A digest of a row's values. A null counts as nothing, so that a missing field equals one.
std::uint64_t digest_of(Row values);

// Finds the ids under which two sets of rows differ, in memory that does not grow with them.
//
// Each row adds to, or takes from, a sum for the bucket of its id, and goes to a file. Equal rows
// cancel, so only the rows of buckets with a sum left over are read back.
class Tally {
 public:
  enum class Side : std::uint8_t { Source, Sink };
  // For each id, its row's key in the source. Empty if the source gave none.
  using Suspects = std::map<std::string, std::string>;

  explicit Tally(const std::filesystem::path& scratch_dir) : rows_{scratch_dir} {}

  void add(Side side, std::string_view id, std::uint64_t digest, std::string_view source_key = {});
  // From now on, an id that only the sink has is no suspect.
  void pass_over_sinks_own() { passes_over_sinks_own_ = true; }
  [[nodiscard]] bool has_passed_over_any() const { return has_passed_over_any_; }
  // Gives the suspects to `on_page`, a limited number at a time.
  void for_each_page(const std::function<void(const Suspects&)>& on_page);

 private:
  static constexpr std::size_t kBuckets = 1U << 16U;

  Suspects suspects_in(std::size_t first_bucket, std::size_t end_bucket);

  RecordFile rows_;
  std::vector<std::uint64_t> sums_ = std::vector<std::uint64_t>(kBuckets);
  std::vector<std::uint64_t> bytes_ = std::vector<std::uint64_t>(kBuckets);
  std::string record_;
  bool passes_over_sinks_own_ = false;
  bool has_passed_over_any_ = false;
};

}  // namespace tidemark
