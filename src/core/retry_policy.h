#pragma once

#include <cstdint>
#include <optional>
#include <random>

#include "core/position.h"
#include "core/time.h"

namespace tidemark {

struct RetryLimits {
  Duration initial_backoff = std::chrono::milliseconds{100};
  Duration max_backoff = std::chrono::seconds{30};
  // How long to retry without progress. Unset means for ever.
  std::optional<Duration> give_up_after;
  // The config says "never", and does not merely leave give_up_after unset.
  bool never_gives_up = false;
};

// Backoff and the give-up clock. Only progress resets them: a connection that opens and then fails
// at the same row every time must not look healthy.
class RetryPolicy {
 public:
  RetryPolicy(RetryLimits limits, std::uint64_t seed) : limits_{limits}, random_{seed} {}

  void progress();
  // A place inside a transaction counts as progress only if no earlier attempt got that far.
  void reached(Position position);
  // Chunks of a load that a retry would start again count only beyond the most that were read
  // before.
  void load_reached(std::size_t chunks);
  void table_loaded();
  // Notes that work is not getting done. Starts the give-up clock unless it is running.
  void held_up(Instant now);
  // Notes a failure, and returns the backoff: exponential, with full jitter.
  Duration failed(Instant now);

  [[nodiscard]] Duration without_progress(Instant now) const;
  [[nodiscard]] bool exhausted(Instant now) const;

 private:
  RetryLimits limits_;
  std::mt19937_64 random_;
  std::optional<Duration> ceiling_;
  std::optional<Instant> held_up_since_;
  Position furthest_;
  std::size_t most_chunks_ = 0;
};

}  // namespace tidemark
