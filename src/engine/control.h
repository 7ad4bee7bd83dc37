#pragma once

#include <deque>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <set>

#include "engine/requests.h"

namespace tidemark {

// Carries requests to the streaming thread, and news of backfills back. It outlives sessions.
class Control {
 public:
  // A request that is withdrawn if its last holder lets go before it is served.
  struct Ticket {
    BackfillRequest request;
    // The backfill's id, or the StopError that refused it.
    std::promise<std::string> outcome;
  };

  void submit(const std::shared_ptr<Ticket>& ticket);
  [[nodiscard]] BackfillStatus status(const std::string& id) const;

  // These are for the streaming thread.
  void serve(const std::function<std::string(const BackfillRequest&)>& answer);
  void update(const std::string& id, BackfillStatus status);
  // That request is done when the next session starts to stream.
  void awaits_loads(const std::string& id);
  void loads_are_done(const std::set<std::string>& going_on);

 private:
  std::shared_ptr<Ticket> take();

  mutable std::mutex mutex_;
  std::deque<std::weak_ptr<Ticket>> waiting_;
  std::map<std::string, BackfillStatus> statuses_;
  std::set<std::string> awaiting_loads_;
};

}  // namespace tidemark
