#include "sinks/timed_check.h"

#include <thread>
#include <utility>

#include "core/units.h"
#include "os/wait.h"

namespace tidemark {

void check_within(Duration limit, Sink& sink, SinkContext context) {
  std::stop_source impatience;
  const std::stop_token interrupted = std::exchange(context.stop, impatience.get_token());
  const std::stop_callback pass_on{interrupted, [&] { impatience.request_stop(); }};
  const std::jthread timer{[&](const std::stop_token& done) {
    if (sleep_unless_stopped(limit, done)) impatience.request_stop();
  }};
  try {
    sink.check(context);
  } catch (const Cancelled&) {
    if (interrupted.stop_requested()) throw;
    throw RetryError{"no answer in " + duration_text(limit)};
  }
}

}  // namespace tidemark
