#include "engine/verbs/engine_link.h"

#include "core/text.h"
#include "engine/engine.h"

namespace tidemark {

using namespace std::chrono_literals;

struct EngineLink::Call {
  // Held while the step runs.
  std::mutex mutex;
  bool is_withdrawn = false;
  bool is_done = false;
  std::exception_ptr failure;

  // True once there is no more to do.
  bool run(const std::function<bool()>& step) {
    const std::scoped_lock lock{mutex};
    if (is_withdrawn) return true;
    try {
      is_done = step();
    } catch (...) {
      failure = std::current_exception();
      is_done = true;
    }
    return is_done;
  }
};

bool EngineLink::await(Call& call, const std::function<bool()>& is_hopeless) const {
  while (true) {
    const bool is_stopped = !sleep_unless_stopped(5ms, stop_);
    const bool stands_by = monitor_.phase() == Phase::StandingBy;
    const std::scoped_lock lock{call.mutex};
    if (call.failure) std::rethrow_exception(call.failure);
    if (call.is_done) return true;
    call.is_withdrawn = is_stopped || stands_by || is_hopeless();
    if (is_stopped) throw Cancelled{};
    if (stands_by)
      throw StopError{"this instance is standing by", "run the command beside the active instance"};
    if (call.is_withdrawn) return false;
  }
}

bool EngineLink::repeat(const std::function<bool(Engine&)>& step,
                        std::optional<Duration> patience) const {
  const auto call = std::make_shared<Call>();
  const auto ticket = std::make_shared<Control::Ticket>(
      [call, &step](Engine& engine) -> std::optional<std::string> {
        if (!call->run([&] { return step(engine); })) return std::nullopt;
        return "";
      });
  control_.submit(ticket);
  const Instant began = Clock::now();
  return await(*call, [&] { return patience && Clock::now() - began > *patience; });
}

void EngineLink::once(const std::function<void(Engine&)>& step) const {
  const auto whole = [&](Engine& engine) {
    step(engine);
    return true;
  };
  if (!repeat(whole, 30s))
    throw StopError{"the pipeline cannot reach its state", "see `tidemark status`, and try again"};
}

void EngineLink::while_closed(const std::string& sink,
                              const std::function<void(Parts&, const Stage&)>& step) const {
  const auto call = std::make_shared<Call>();
  // Expires if the lane ends with the step still in its hands.
  std::weak_ptr<bool> is_held;
  const auto hand_over = [&](Engine& engine) {
    engine.config()->require_sink(sink);
    const std::shared_ptr<const Stage> stage = engine.parts().board.stage();
    Lane* const lane = engine.find_lane(sink);
    if (lane == nullptr || !stage || stage->trial) return false;
    const auto token = std::make_shared<bool>();
    is_held = token;
    lane->while_closed([call, token, &step, &sink, &parts = engine.parts()] {
      call->run([&] {
        const std::shared_ptr<const Stage> latest = parts.board.stage();
        if (latest->trial || latest->find_lane(sink) == nullptr)
          throw StopError{"the pipeline has changed meanwhile", "try again"};
        step(parts, *latest);
        return true;
      });
    });
    return true;
  };
  try {
    if (!repeat(hand_over, 30s) || !await(*call, [&] { return is_held.expired(); })) {
      throw StopError{fmt::format("the pipeline has no stream for sink {} now", sink),
                      "see `tidemark status`, and try again once it streams"};
    }
  } catch (...) {
    const std::scoped_lock lock{call->mutex};
    call->is_withdrawn = true;
    throw;
  }
}

std::optional<LaneRecord> lane_record(const StateKeeper& state, const std::string& sink) {
  return state.read([&](const State& whole) {
    const auto found = whole.sinks.find(sink);
    return found == whole.sinks.end() ? std::nullopt : std::optional{found->second.lane};
  });
}

}  // namespace tidemark
