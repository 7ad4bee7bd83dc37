#include "os/time_limit.h"

#include <thread>

#include "core/error.h"
#include "core/units.h"

namespace tidemark {

void run_within(Duration limit, const std::stop_token& stop,
                const std::function<void(const std::stop_token&)>& work) {
  std::stop_source impatience;
  const std::stop_callback pass_on{stop, [&] { impatience.request_stop(); }};
  const std::jthread timer{[&](const std::stop_token& done) {
    if (sleep_unless_stopped(limit, done)) impatience.request_stop();
  }};
  try {
    work(impatience.get_token());
  } catch (const Cancelled&) {
    if (stop.stop_requested()) throw;
    throw RetryError{"no answer in " + duration_text(limit)};
  }
}

}  // namespace tidemark
