#pragma once

#include "core/error.h"
#include "sim/database.h"
#include "sim/findings.h"
#include "sim/scheduler.h"

namespace tidemark::sim {

// What the fake source and sinks share.
struct SharedFakes {
  Random& random;
  Scheduler& scheduler;
  Database& database;
  Findings& findings;

  // Before each call to the database. Other tasks may run, and the process may crash.
  void reach_database() const {
    scheduler.yield();
    if (!scheduler.allows_effect()) throw Cancelled{};
    if (database.is_down) throw RetryError{"the source is down"};
  }
  [[nodiscard]] Instant within(std::size_t milliseconds) const {
    return scheduler.now() + std::chrono::milliseconds{random.below(milliseconds + 1)};
  }
};

}  // namespace tidemark::sim
