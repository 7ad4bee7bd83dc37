#include "api/repairs.h"

#include "api/backfills.h"
#include "api/service.h"
#include "os/log.h"

namespace tidemark::api {

void have_repaired(Client& pipeline, Repair& repair) {
  const BackfillRequest& request = repair.request();
  const std::string id = submit_backfill(pipeline, request);
  repair.hand_over();
  wait_for_backfill(pipeline, request, id, [](const BackfillStatus&) {});
}

void Repairs::have_running() {
  if (!own_pipeline_.valid() && !pipeline_.pipeline_is_running()) start_pipeline();
}

void Repairs::carry_out(Repair& repair) {
  have_running();
  try {
    have_repaired(pipeline_, repair);
  } catch (const StopError&) {
    // If the pipeline that we started has failed, its error says more than this one.
    if (own_pipeline_.valid() &&
        own_pipeline_.wait_for(std::chrono::milliseconds{200}) == std::future_status::ready)
      own_pipeline_.get();
    throw;
  }
}

void Repairs::start_pipeline() {
  if (std::ranges::any_of(config_.sinks, [](const SinkConfig& sink) {
        return sink.sink->destination() == "stdout:";
      })) {
    throw StopError{
        "the pipeline is not running, and running it here would take its events from their reader",
        "start it, and run this again"};
  }
  log::info("running the pipeline until this command is done");
  own_pipeline_ = std::async(std::launch::async,
                             [this] { run_unannounced(config_, stop_own_pipeline_.get_token()); });
  while (!pipeline_.pipeline_is_running()) {
    if (own_pipeline_.wait_for(std::chrono::milliseconds{10}) == std::future_status::ready)
      own_pipeline_.get();
  }
}

}  // namespace tidemark::api
