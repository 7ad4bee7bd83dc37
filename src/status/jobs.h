#pragma once

#include <vector>

#include "engine/monitor/status.h"

namespace tidemark {

// The jobs that are under way, then the first of those in line, then those that have ended, newest
// first. One sink's loads count as one job.
std::vector<JobReport> list_jobs(const Status& status, Instant now);

}  // namespace tidemark
