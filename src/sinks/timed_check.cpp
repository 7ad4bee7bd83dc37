#include "sinks/timed_check.h"

#include "os/time_limit.h"

namespace tidemark {

void check_within(Duration limit, Sink& sink, SinkContext context) {
  const std::stop_token interrupted = context.stop;
  run_within(limit, interrupted, [&](const std::stop_token& stop) {
    context.stop = stop;
    sink.check(context);
  });
}

}  // namespace tidemark
