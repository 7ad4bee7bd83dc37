#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "engine/control.h"
#include "engine/parts.h"

namespace tidemark {

// How a verb, on a thread of its own, has steps done by the engine and by a lane. Each call returns
// or throws only when its step is not running and never will again, so steps may refer to the
// caller's variables. All throw what the step does, and Cancelled once `stop` is set.
class EngineLink {
 public:
  EngineLink(Control& control, Monitor& monitor, std::stop_token stop)
      : control_{control}, monitor_{monitor}, stop_{std::move(stop)} {}

  [[nodiscard]] Monitor& monitor() const { return monitor_; }
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }

  // Runs `step` on the engine's thread until it returns true. False if `patience` runs out first.
  bool repeat(const std::function<bool(Engine&)>& step,
              std::optional<Duration> patience = std::nullopt) const;
  void once(const std::function<void(Engine&)>& step) const;
  // Runs `step` on that lane's task, with its sink closed and a stage that has a stream.
  void while_closed(const std::string& sink,
                    const std::function<void(Parts&, const Stage&)>& step) const;

 private:
  struct Call;

  bool await(Call& call, const std::function<bool()>& is_hopeless) const;

  Control& control_;
  Monitor& monitor_;
  std::stop_token stop_;
};

// Nothing if the sink has no record.
std::optional<LaneRecord> lane_record(const StateKeeper& state, const std::string& sink);

}  // namespace tidemark
