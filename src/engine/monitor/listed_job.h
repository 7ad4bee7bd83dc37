#pragma once

#include <functional>

#include "engine/monitor/monitor.h"

namespace tidemark {

// Lists `job` in the status as running, and then as `work` ends: finished, with what that has
// written into it, or failed or cancelled, by what it throws.
void run_as_job(Monitor& monitor, JobReport job, const std::function<void(JobReport&)>& work);

}  // namespace tidemark
