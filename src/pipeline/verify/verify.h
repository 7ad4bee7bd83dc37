#pragma once

#include <stop_token>
#include <thread>

#include "pipeline/config.h"
#include "pipeline/verify/report.h"

namespace tidemark {

struct VerifyOptions {
  // Empty for all.
  std::vector<std::string> sinks;
  std::vector<TablePattern> tables;
  bool repair = false;
};

// Compares sinks with the source. To repair, it asks the running pipeline, or else runs it
// meanwhile.
VerifyReport verify_copies(const Config& config, const VerifyOptions& options,
                           const std::stop_token& stop);

// The thread that does so as [verify] asks, and publishes each result in the state directory.
std::jthread verify_on_schedule(const Config& config);

}  // namespace tidemark
