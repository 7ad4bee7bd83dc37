#pragma once

#include "sinks/sink.h"

namespace tidemark {

// Sink::check(), which throws RetryError after `limit`. A sink's own timeouts may be longer than
// anyone would wait.
void check_within(Duration limit, Sink& sink, SinkContext context);

}  // namespace tidemark
