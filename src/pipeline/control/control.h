#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <stop_token>

#include "pipeline/control/requests.h"

namespace tidemark {

// Carries requests to the streaming thread, and news of backfills back. It outlives sessions.
class Control {
 public:
  // One caller at a time. Gives the backfill's id. Throws StopError if it is refused, and
  // RetryError if the pipeline does not come to it soon, as during a load.
  std::string submit(BackfillRequest request, const std::stop_token& stop);
  [[nodiscard]] BackfillStatus status(const std::string& id) const;

  // These are for the streaming thread.
  void serve(const std::function<std::string(const BackfillRequest&)>& answer);
  void update(const std::string& id, BackfillStatus status);
  // That request is done when the next session starts to stream.
  void awaits_loads(const std::string& id);
  void loads_are_done(const std::set<std::string>& going_on);

 private:
  mutable std::recursive_mutex mutex_;
  std::condition_variable_any answered_;
  std::optional<BackfillRequest> waiting_;
  std::string id_;
  std::exception_ptr refusal_;
  std::map<std::string, BackfillStatus> statuses_;
  std::set<std::string> awaiting_loads_;
};

}  // namespace tidemark
