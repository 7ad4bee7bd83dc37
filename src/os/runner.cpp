#include "os/runner.h"

#include <fmt/core.h>

#include <thread>

#include "os/process.h"

namespace tidemark {
namespace {

class ThreadTask final : public Runner::Task {
 public:
  ThreadTask(Runner::Step step, const Wakeup& wakeup)
      : thread_{[step = std::move(step), &wakeup](const std::stop_token& stop) {
          const std::stop_callback wake_on_stop{stop, [&] { wakeup.notify(); }};
          while (!stop.stop_requested()) {
            const Runner::Turn next = step(Clock::now());
            const Instant now = Clock::now();
            if (next.at > now && !stop.stop_requested()) wakeup.wait(next.at - now, next.input);
          }
        }} {}

 private:
  std::jthread thread_;
};

class Threads final : public Runner {
 public:
  std::unique_ptr<Task> start(Step step, const Wakeup& wakeup) override {
    return std::make_unique<ThreadTask>(std::move(step), wakeup);
  }
  [[nodiscard]] Instant now() const override { return Clock::now(); }
  [[nodiscard]] Timestamp wall_clock() const override { return wall_clock_now(); }
  std::uint64_t random() override { return random_seed(); }
};

}  // namespace

std::string Runner::random_id() { return fmt::format("{:016x}", random()); }

Runner& threads() {
  static Threads runner;
  return runner;
}

}  // namespace tidemark
