#pragma once

#include <stop_token>
#include <thread>

#include "config/config.h"
#include "engine/monitor/monitor.h"
#include "verify/repair.h"
#include "verify/report.h"

namespace tidemark {

struct VerifyOptions {
  // Empty for all.
  std::vector<std::string> sinks;
  std::vector<TablePattern> tables;
  // Has the pipeline mend the rows. Null to leave them.
  std::function<void(Repair&)> repair;
};

// Compares sinks with the source, and leaves its verdicts in the state directory.
VerifyReport verify_copies(const Config& config, const VerifyOptions& options,
                           const std::stop_token& stop);

// As verify_copies(), beside a running pipeline, whose status lists it among the jobs.
VerifyReport verify_as_job(Monitor& monitor, const VerifyOptions& options,
                           const std::stop_token& stop);

// Starts the thread that verifies as [verify] asks, and publishes each result in the state
// directory.
std::jthread verify_on_schedule(Monitor& monitor,
                                std::function<void(Repair&, const std::stop_token&)> repair);

}  // namespace tidemark
