#pragma once

#include <stop_token>
#include <vector>

#include "config/config.h"
#include "core/problem.h"
#include "sources/source.h"

namespace tidemark {

// Warns of the sink's paths into JSON that match nothing in their tables' first rows, since a
// misspelt one hides nothing. The warnings hold no values.
std::vector<Problem> check_json_paths(const Survey& survey, const SinkConfig& sink,
                                      const std::stop_token& stop);

}  // namespace tidemark
