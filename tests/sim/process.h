#pragma once

#include "engine/engine.h"

namespace tidemark::sim {

// One life of the program: the shipped engine, stepped as the supervisor does.
class Process {
 public:
  Process(Runner& runner, FileSystem& files, Items& items, World::MakeSource make_source,
          const std::shared_ptr<const Config>& config, std::size_t touch_memory)
      : monitor_{config},
        engine_{{runner, files, items, monitor_, std::move(make_source), {}, touch_memory},
                config,
                std::nullopt,
                {},
                wakeup_},
        task_{runner.start([this](Instant now) { return step(now); }, wakeup_)} {}

  [[nodiscard]] Engine& engine() { return engine_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  // Empty unless the engine threw.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  Runner::Turn step(Instant now) {
    std::optional<Instant> again;
    try {
      if (!has_ended_) again = engine_.step(now);
    } catch (const std::exception& error) {
      failure_ = error.what();
    }
    has_ended_ = !again;
    return {again.value_or(Instant::max())};
  }

  Monitor monitor_;
  Wakeup wakeup_;
  Engine engine_;
  bool has_ended_ = false;
  std::string failure_;
  std::unique_ptr<Runner::Task> task_;
};

}  // namespace tidemark::sim
