#pragma once

#include <stop_token>

#include "config/config.h"

namespace tidemark {

// Streams live changes to the config's one sink from a temporary slot, with no load and no state.
// The shape rules of the `checked` sinks must name something, as `run` demands.
void tail_changes(const Config& config, const std::vector<SinkConfig>& checked,
                  const std::stop_token& stop);

}  // namespace tidemark
