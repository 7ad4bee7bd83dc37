#pragma once

#include "config/config.h"
#include "sinks/sink.h"

namespace tidemark {

// Finds out whether the application can move to that sink's destination, and has the sink prepare
// it. It stops at the first step that finds an obstacle. `catch_up` says whether the sink has come
// to hold all that is committed.
CutoverReport cut_over(const Config& config, const std::string& sink,
                       const std::function<bool()>& catch_up, const std::stop_token& stop);

}  // namespace tidemark
