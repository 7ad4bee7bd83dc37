#include "sinks/backoff.h"

#include <algorithm>

#include "core/error.h"
#include "core/units.h"
#include "os/log.h"
#include "os/process.h"
#include "os/wait.h"

namespace tidemark {

Backoff::Backoff(std::string_view sink_name, const SinkSession& session)
    : sink_name_{sink_name},
      session_{session},
      policy_{{session.backoff.initial_backoff, session.backoff.max_backoff}, random_seed()} {}

void Backoff::wait(std::string_view why, std::optional<Duration> asked, const Event* refused) {
  const Duration pause = std::max(policy_.failed(Clock::now()), asked.value_or(Duration{}));
  log::warning("sink {}: {}; trying again in {}", sink_name_, why, duration_text(pause));
  session_.receipts->retrying(why, refused);
  sleep_or_cancel(pause, session_.stop);
  session_.require_lease();
}

}  // namespace tidemark
