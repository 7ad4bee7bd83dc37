#include "pipeline/control/control.h"

#include <utility>

#include "core/error.h"
#include "os/file.h"

namespace tidemark {

std::string Control::submit(BackfillRequest request, const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  waiting_ = std::move(request);
  if (!answered_.wait_for(lock, stop, std::chrono::seconds{2}, [this] { return !waiting_; })) {
    waiting_.reset();
    throw RetryError{"the pipeline is loading or connecting"};
  }
  if (refusal_) std::rethrow_exception(std::exchange(refusal_, nullptr));
  return id_;
}

BackfillStatus Control::status(const std::string& id) const {
  const std::scoped_lock lock{mutex_};
  const auto found = statuses_.find(id);
  return found == statuses_.end() ? BackfillStatus{.phase = "waiting for the pipeline to stream"}
                                  : found->second;
}

void Control::serve(const std::function<std::string(const BackfillRequest&)>& answer) {
  const std::scoped_lock lock{mutex_};
  if (!waiting_) return;
  try {
    id_ = answer(*waiting_);
  } catch (const FileError&) {
    throw;
  } catch (const StopError&) {
    refusal_ = std::current_exception();
  }
  waiting_.reset();
  answered_.notify_all();
}

void Control::update(const std::string& id, BackfillStatus status) {
  const std::scoped_lock lock{mutex_};
  statuses_[id] = std::move(status);
}

void Control::awaits_loads(const std::string& id) {
  const std::scoped_lock lock{mutex_};
  statuses_[id] = {.phase = "loading"};
  awaiting_loads_.insert(id);
}

// A backfill that the new session no longer lists has given way to a load, or to another.
void Control::loads_are_done(const std::set<std::string>& going_on) {
  const std::scoped_lock lock{mutex_};
  for (auto& [id, status] : statuses_) {
    if (status.ended || going_on.contains(id)) continue;
    // A load that was asked for may be among those backfills.
    if (awaiting_loads_.contains(id) && !going_on.empty()) continue;
    status.ended = true;
    if (awaiting_loads_.erase(id) == 0)
      status.failure = "the pipeline has had to read the whole table again instead";
  }
}

}  // namespace tidemark
