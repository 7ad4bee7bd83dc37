#pragma once

#include <atomic>
#include <exception>

#include "engine/parts.h"

namespace tidemark {

// One save of the state, on a task of its own, so that its syncs delay no change. It wakes capture
// when it ends. Destroying it waits for a save that has begun, and forgets the outcome.
class BackgroundSave {
 public:
  explicit BackgroundSave(Parts& parts)
      : parts_{parts},
        task_{parts.runner.start([this](Instant now) { return step(now); }, idle_)} {}

  // Throws what the save threw.
  [[nodiscard]] bool has_ended() const {
    if (!has_ended_) return false;
    if (failure_) std::rethrow_exception(failure_);
    return true;
  }

 private:
  Runner::Turn step(Instant now) {
    if (!has_ended_) {
      try {
        parts_.state.save();
      } catch (...) {
        failure_ = std::current_exception();
      }
      has_ended_ = true;
      parts_.capture.notify();
    }
    return {now + std::chrono::hours{1}};
  }

  Parts& parts_;
  Wakeup idle_;
  // Read only once `has_ended_` is set.
  std::exception_ptr failure_;
  std::atomic<bool> has_ended_ = false;
  std::unique_ptr<Runner::Task> task_;
};

}  // namespace tidemark
