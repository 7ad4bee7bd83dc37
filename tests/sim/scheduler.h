#pragma once

#include <list>
#include <optional>

#include "os/runner.h"
#include "sim/random.h"

namespace tidemark::sim {

// Runs every task on one thread in a seeded order, and owns the clock. It also says when the
// process has crashed: from then on it is frozen, and nothing that it does may take effect.
class Scheduler final : public Runner {
 public:
  using Condition = std::function<bool()>;

  Scheduler(Random& random, std::function<void()> after_step);

  std::unique_ptr<Task> start(Step step, const Wakeup& wakeup) override;
  [[nodiscard]] Instant now() const override { return now_; }
  [[nodiscard]] Timestamp wall_clock() const override;
  std::uint64_t random() override { return random_.below(SIZE_MAX); }

  // Returns early once the process is frozen, or the condition holds.
  void run_for(Duration duration, const Condition& is_done = nullptr);
  // From inside a step that holds no lock: other tasks may take a few turns meanwhile.
  void yield();
  // Likewise until the condition holds, and at most until run_for() must return.
  void block_until(const Condition& is_done);

  // The process freezes once it has had that many more effects.
  void crash_after(std::size_t effects) { effects_left_ = effects; }
  // Call before each effect on the disk, the state, a sink or the source. False if it must not be.
  [[nodiscard]] bool allows_effect();
  [[nodiscard]] bool is_frozen() const { return is_frozen_; }
  void freeze() { is_frozen_ = true; }
  void thaw();

  [[nodiscard]] std::size_t steps() const { return steps_; }

 private:
  class Handle;
  struct Entry {
    Step step;
    int wakeup = -1;
    Instant due;
    // Its thread has no CPU until then.
    Instant starved_until;
    bool is_running = false;
  };

  // False if no task is due by `limit`.
  bool take_turn(Instant limit);

  Random& random_;
  std::function<void()> after_step_;
  std::list<Entry> tasks_;
  Instant now_ = Instant{} + std::chrono::hours{1};
  Instant horizon_;
  std::size_t depth_ = 0;
  std::size_t steps_ = 0;
  std::optional<std::size_t> effects_left_;
  bool is_frozen_ = false;
};

}  // namespace tidemark::sim
