#include "sinks/backoff.h"

#include <algorithm>

#include "core/error.h"
#include "core/units.h"
#include "os/log.h"
#include "os/process.h"
#include "os/wait.h"

namespace tidemark {

Backoff::Backoff(std::stop_token stop)
    : stop_{std::move(stop)}, policy_{{.max_backoff = std::chrono::seconds{5}}, random_seed()} {}

void Backoff::wait(std::string_view why, std::optional<Duration> asked) {
  const Duration pause = std::max(policy_.failed(Clock::now()), asked.value_or(Duration{}));
  log::warning("{}; trying again in {}", why, duration_text(pause));
  if (!sleep_unless_stopped(pause, stop_)) throw Cancelled{};
}

}  // namespace tidemark
