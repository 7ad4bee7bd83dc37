#include "pipeline/verify/repair.h"

#include <fcntl.h>

#include <algorithm>

#include "os/log.h"
#include "os/process.h"
#include "pipeline/backfill/key_list.h"
#include "pipeline/supervisor.h"

namespace tidemark {

Repair::~Repair() {
  std::error_code ignored;
  if (keys_) std::filesystem::remove(keys_->path(), ignored);
}

void Repair::add(const std::optional<std::string>& source_key) {
  if (!source_key) request_.kind = BackfillRequest::Kind::Reload;
  if (!source_key || request_.kind == BackfillRequest::Kind::Reload) return;
  std::string text = KeyList::line_for(*source_key);
  if (!keys_) {
    request_.keys_file = fmt::format("repair-{}.keys", random_id());
    keys_ = std::make_unique<File>(state_dir_ / request_.keys_file, O_WRONLY | O_CREAT | O_EXCL);
    text = fmt::format("{}\n{}", kKeyListHeader, text);
  }
  keys_->write_at(size_, text);
  size_ += text.size();
}

void Repair::submit_and_wait(const ControlClient& pipeline) {
  const bool by_key = request_.kind == BackfillRequest::Kind::Read;
  if (by_key) {
    keys_->sync();
    sync_directory(state_dir_);
  } else {
    log::warning("some rows of {} in sink {} have no key to mend them by; loading the table again",
                 request_.table.text(), request_.sink);
  }
  const std::string id = pipeline.submit(request_);
  if (by_key) keys_.reset();
  pipeline.wait_for_end(id, [](const BackfillStatus&) {});
}

void Repairs::carry_out(Repair& repair) {
  if (!own_pipeline_.valid() && !pipeline_.pipeline_is_running()) start_pipeline();
  try {
    repair.submit_and_wait(pipeline_);
  } catch (const StopError&) {
    // Its own failure says more.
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
        "start it, and repair again"};
  }
  log::info("running the pipeline until the repairs are done");
  own_pipeline_ = std::async(std::launch::async, [this] {
    run_pipeline(config_, std::nullopt, stop_own_pipeline_.get_token());
  });
  while (!pipeline_.pipeline_is_running()) {
    if (own_pipeline_.wait_for(std::chrono::milliseconds{10}) == std::future_status::ready)
      own_pipeline_.get();
  }
}

}  // namespace tidemark
