#pragma once

#include <stop_token>

#include "pipeline/config.h"

namespace tidemark {

// Streams live changes to the config's one sink from a temporary slot, with no load and no state.
void tail_changes(const Config& config, const std::stop_token& stop);

}  // namespace tidemark
