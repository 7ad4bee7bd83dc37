#pragma once

#include <optional>
#include <stop_token>

#include "pipeline/session.h"

namespace tidemark {

// Runs sessions, one after another, until `until` is reached or a stop is requested. Throws
// StopError and GaveUp.
void run_pipeline(const Config& config, std::optional<Until> until, const std::stop_token& stop);

}  // namespace tidemark
