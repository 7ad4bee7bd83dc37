#pragma once

#include <future>

#include "api/client.h"
#include "verify/repair.h"

namespace tidemark::api {

// Returns when the pipeline has carried it out.
void have_repaired(Client& pipeline, Repair& repair);

// Does so, and runs the pipeline for as long as this lives if nothing else does.
class Repairs {
 public:
  Repairs(const Config& config, const std::stop_token& stop)
      : config_{config}, pipeline_{config.state_dir, stop} {}
  Repairs(const Repairs&) = delete;
  Repairs& operator=(const Repairs&) = delete;
  ~Repairs() { stop_own_pipeline_.request_stop(); }

  // Unless it is running, it runs here from now on.
  void have_running();
  void carry_out(Repair& repair);

 private:
  void start_pipeline();

  const Config& config_;
  Client pipeline_;
  std::stop_source stop_own_pipeline_;
  std::future<void> own_pipeline_;
};

}  // namespace tidemark::api
