#pragma once

#include <future>

#include "api/client.h"
#include "verify/repair.h"

namespace tidemark::api {

// Submits the repair to the running pipeline, and returns once it has been carried out.
void have_repaired(Client& pipeline, Repair& repair);

// Carries out repairs. If no pipeline is running, runs one in this process for as long as this
// object lives.
class Repairs {
 public:
  Repairs(const Config& config, const std::stop_token& stop)
      : config_{config}, pipeline_{config.state_dir, stop} {}
  Repairs(const Repairs&) = delete;
  Repairs& operator=(const Repairs&) = delete;
  ~Repairs() { stop_own_pipeline_.request_stop(); }

  // Starts the pipeline in this process, unless one is running already.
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
