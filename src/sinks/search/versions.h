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

  // Nothing once they have run out.
  [[nodiscard]] std::optional<std::int64_t> of(const Event& event) const {
    const std::uint64_t unit = event.table->dialect == Dialect::Postgres ? 32 : 1;
    const std::uint64_t first = origin.offset() / unit;
    const std::uint64_t units =
        std::max(event.transaction->commit_lsn.offset() / unit, first) - first;
    if (units >= static_cast<std::uint64_t>(INT64_MAX - (2 * kReserve) - floor) >> kStepBits)
      return std::nullopt;
    // A load's truncate, its rows, and then the changes of a transaction at the same LSN.
    std::uint64_t step = event.op == Op::Truncate ? 0 : 1;
    if (event.seq > 0) step = event.seq + kStepsBeforeChanges;
    return floor + static_cast<std::int64_t>(units << kStepBits |
                                             std::min<std::uint64_t>(step, (1U << kStepBits) - 1));
  }
};

}  // namespace tidemark::search
