#pragma once

#include <functional>
#include <memory>

#include "core/time.h"
#include "os/wait.h"

namespace tidemark {

// Calls step functions over and over: each on a thread of its own, or in the simulation, all on one
// thread in a seeded order.
class Runner {
 public:
  // When a step wants its next turn, unless it is woken first.
  struct Turn {
    Instant at;
    // Input on this descriptor wakes it too, unless it is negative.
    int input = -1;
  };
  // A step may block, and must not throw.
  using Step = std::function<Turn(Instant now)>;

  // A step that is being run. The destructor waits for the current turn, and no further turn
  // starts.
  class Task {
   public:
    Task() = default;
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    virtual ~Task() = default;
  };

  virtual std::unique_ptr<Task> start(Step step, const Wakeup& wakeup) = 0;
  [[nodiscard]] virtual Instant now() const = 0;
  [[nodiscard]] virtual Timestamp wall_clock() const = 0;
  virtual std::uint64_t random() = 0;

  // Sixteen hex digits from random().
  std::string random_id();

 protected:
  ~Runner() = default;
};

// The production Runner, which gives each step a thread and uses the real clocks.
Runner& threads();

}  // namespace tidemark
