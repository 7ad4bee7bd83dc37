#pragma once

#include <algorithm>
#include <optional>

#include "sinks/sink.h"

namespace tidemark {

// Lets many batches share one sync. After a quiet spell the sync comes at once. While small batches
// keep coming, syncing takes about a fifth of the time; inside a backlog, where each sync stalls
// the whole pipeline, there is one a second. Any pause in the batches ends the wait.
class GroupSync {
 public:
  void written(const Delivery& delivery) {
    const Instant now = Clock::now();
    if (!unsynced_) oldest_write_ = now;
    latest_write_ = now;
    unsynced_ = delivery.id;
    more_is_coming_ = !delivery.is_small();
  }

  // Syncs if it is time, and then reports. Returns when to call again.
  template <typename Sync>
  std::optional<Instant> advance(Receipts& receipts, Sync sync) {
    if (!unsynced_) return std::nullopt;
    const Instant before = Clock::now();
    const Instant due = std::min(more_is_coming_ ? oldest_write_ + kLongestGap : next_sync_,
                                 latest_write_ + kShortestGap);
    if (before < due) return due;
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
  bool more_is_coming_ = false;
  Instant oldest_write_;
  Instant latest_write_;
  Instant next_sync_;
};

}  // namespace tidemark
