#pragma once

#include <stop_token>
#include <thread>
#include <vector>

#include "config/config.h"
#include "core/problem.h"
#include "sources/source.h"

namespace tidemark {

class Monitor;

// Warns of the sink's paths into JSON that match nothing in their tables' first rows, since a
// misspelt one hides nothing. The warnings hold no values.
std::vector<Problem> check_json_paths(const Survey& survey, const SinkConfig& sink,
                                      const std::stop_token& stop);

// Does the same beside a running pipeline, once for each config that it takes up, and puts the
// warnings in the log and the status.
std::jthread check_json_paths_in_background(Monitor& monitor);

}  // namespace tidemark
