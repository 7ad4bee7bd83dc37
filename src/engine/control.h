#pragma once

#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <string>

#include "os/wait.h"

namespace tidemark {

class Engine;

// Carries requests from the API to the engine's thread. It outlives the engine.
class Control {
 public:
  // Gives the answer, or nothing if it cannot be served yet and should be asked again. A StopError
  // refuses the request.
  using Request = std::function<std::optional<std::string>(Engine&)>;
  // A request that is withdrawn if its last holder lets go before it is served.
  struct Ticket {
    Request request;
    std::promise<std::string> outcome;
  };

  void submit(const std::shared_ptr<Ticket>& ticket);

  // Runs the waiting requests, on the engine's thread only. True if any was answered or withdrawn.
  bool serve(Engine& engine);
  // Notified of each request.
  [[nodiscard]] const Wakeup& wakeup() const { return wakeup_; }

 private:
  std::mutex mutex_;
  std::deque<std::weak_ptr<Ticket>> waiting_;
  Wakeup wakeup_;
};

}  // namespace tidemark
