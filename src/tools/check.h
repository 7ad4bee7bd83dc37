#pragma once

#include <stop_token>
#include <vector>

#include "config/config.h"
#include "core/problem.h"

namespace tidemark {

struct Findings {
  // Each would stop `run`.
  std::vector<Problem> problems;
  std::vector<Problem> warnings;
};

// Tries what `run` needs, as far as that can be done without changing anything, and goes on after
// each failure. It is safe beside a running pipeline.
Findings check_pipeline(const Config& config, const std::stop_token& stop);

}  // namespace tidemark
