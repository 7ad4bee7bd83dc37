#pragma once

#include <algorithm>
#include <optional>

#include "sinks/sink.h"

namespace tidemark {

// Lets many batches share one sync. After a quiet spell the sync comes at once; under load, syncing
// takes at most a fifth of the time, however slow the disk, until the batches stop coming.
class GroupSync {
 public:
  void written(BatchId batch) {
    unsynced_ = batch;
    quiet_at_ = Clock::now() + kShortestGap;
  }

  // Syncs if it is time, and then reports. Returns when to call again.
  template <typename Sync>
  std::optional<Instant> advance(Receipts& receipts, Sync sync) {
    if (!unsynced_) return std::nullopt;
    const Instant before = Clock::now();
    if (const Instant due = std::min(next_sync_, quiet_at_); before < due) return due;
    sync();
    const Instant after = Clock::now();
    next_sync_ = after + std::clamp<Duration>(4 * (after - before), kShortestGap, kLongestGap);
    receipts.durable_through(*unsynced_);
    unsynced_.reset();
    return std::nullopt;
  }

 private:
  static constexpr auto kShortestGap = std::chrono::milliseconds{20};
  static constexpr auto kLongestGap = std::chrono::seconds{1};

  std::optional<BatchId> unsynced_;
  Instant next_sync_;
  Instant quiet_at_;
};

}  // namespace tidemark
