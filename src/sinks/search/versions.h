// Document versions, which make the server itself refuse anything older than what it has.
//
// A version follows from the event's place in the stream, so a replay or a late request carries the
// version that it had the first time. LSNs count from an origin, which leaves room for a
// transaction's changes; a new epoch, whose LSNs may be lower, starts above all that the last one
// could have used.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/event.h"

namespace tidemark::search {

struct Versions {
  // Above counters and clocks, so that a document with a lower version is somebody else's.
  static constexpr std::int64_t kLowest = std::int64_t{1} << 52U;
  static constexpr unsigned kStepBits = 20;
  // Left for edits behind our back, each of which adds one, so that a repair can still replace
  // them.
  static constexpr std::int64_t kStepsBeforeChanges = 1024;
  static constexpr std::int64_t kReserve = std::int64_t{1} << 44U;

  std::string epoch_id;
  Lsn origin;
  std::int64_t floor = kLowest;
  // No version at or above this has been sent.
  std::int64_t ceiling = kLowest;

  void begin_epoch(const Epoch& epoch, Lsn first) {
    epoch_id = epoch.id;
    origin = first;
    floor = ceiling;
  }

  // The event's document version. Nothing once the index's versions have run out.
  [[nodiscard]] std::optional<std::int64_t> of(const Event& event) const {
    // A load's truncate, its rows, and then the changes of a transaction at the same LSN.
    std::uint64_t step = event.op == Op::Truncate ? 0 : 1;
    if (event.seq > 0) step = event.seq + kStepsBeforeChanges;
    const std::uint64_t offset = std::max(event.transaction->commit_lsn, origin).offset();
    if (event.table->dialect == Dialect::MongoDb) return at_cluster_time(offset, step);
    const std::uint64_t unit = event.table->dialect == Dialect::Postgres ? 32 : 1;
    return packed((offset / unit) - (origin.offset() / unit), step, kStepBits);
  }

 private:
  [[nodiscard]] std::optional<std::int64_t> packed(std::uint64_t units, std::uint64_t step,
                                                   unsigned step_bits) const {
    if (units >= static_cast<std::uint64_t>(INT64_MAX - (2 * kReserve) - floor) >> step_bits)
      return std::nullopt;
    return floor + static_cast<std::int64_t>(units << step_bits |
                                             std::min<std::uint64_t>(step, (1U << step_bits) - 1));
  }

  // MongoDB's offset has seconds above a counter of 32 bits, and a second takes 32 bits of version,
  // which lasts 68 years. All that follows the counter's last value shares the second's last
  // version. Versions may tie, since the server takes an equal one and requests are sent in turn.
  [[nodiscard]] std::optional<std::int64_t> at_cluster_time(std::uint64_t offset,
                                                            std::uint64_t step) const {
    constexpr unsigned kCounterBits = 19;
    constexpr std::uint64_t kLastCounter = (1U << kCounterBits) - 1;
    const std::uint64_t seconds = (offset >> 32U) - (origin.offset() >> 32U);
    const std::uint64_t counter = offset & UINT32_MAX;
    return packed(seconds << kCounterBits | std::min(counter, kLastCounter),
                  counter > kLastCounter ? UINT64_MAX : step, 32 - kCounterBits);
  }
};

}  // namespace tidemark::search
