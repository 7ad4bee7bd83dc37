#include "engine/verbs/lane_orders.h"

#include "engine/engine.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

// An id is needed only until its transaction is durable. One that is dropped too soon parks the
// lane again, and nothing worse.
constexpr std::size_t kMostSkippedRows = 256;
// For a lane to show what came of an order that is saved already.
constexpr Duration kTimeToObey = 10s;

std::string skip_row(const std::string& sink, const std::string& row, LaneRecord& lane) {
  if (!lane.trouble || lane.trouble->row_id.empty()) {
    throw StopError{
        fmt::format("sink {} is not parked by a row{}", sink,
                    lane.trouble ? ": " + lane.trouble->cause : ""),
        lane.trouble && !lane.trouble->fix.empty() ? lane.trouble->fix : "see `tidemark status`"};
  }
  if (!row.empty() && row != lane.trouble->row_id) {
    throw StopError{
        fmt::format("sink {} is now held up by another row: {}", sink, lane.trouble->cause),
        "look at that row before you skip it"};
  }
  if (lane.skipped_rows.size() >= kMostSkippedRows)
    lane.skipped_rows.erase(lane.skipped_rows.begin());
  lane.skipped_rows.insert(lane.trouble->row_id);
  return fmt::format("sink {} sets this row aside as a dead letter: {}", sink, lane.trouble->cause);
}

std::string edit_record(const VerbRequest& request, const std::string& sink, LaneRecord& lane) {
  const Verb verb = request.verb;
  if (verb == Verb::Skip) return skip_row(sink, request.row, lane);
  if (verb == Verb::Forget) {
    lane.cursor.reset();
    lane.former_cursor.reset();
    return fmt::format("the changes that were kept for sink {} are given up", sink);
  }
  if (verb == Verb::Acknowledge) {
    return std::exchange(lane.missed_events, {}).empty()
               ? fmt::format("sink {} has no missed events to acknowledge", sink)
               : fmt::format("sink {} goes on without any outbox events that it missed", sink);
  }
  lane.is_paused = verb == Verb::Pause;
  return fmt::format("sink {} is {}", sink, lane.is_paused ? "paused" : "resumed");
}

void require_forgettable(const std::string& sink, const Config& config, const StateKeeper& state) {
  if (config.find_sink(sink) != nullptr) {
    throw StopError{fmt::format("sink {} is still in the config", sink),
                    "take it out, and run `tidemark reload` first"};
  }
  // The engine's own lanes have names in brackets.
  if (!lane_record(state, sink) || sink.starts_with('('))
    throw UsageError{fmt::format("the pipeline has never had a sink named {}", sink),
                     "use the name that `tidemark status` gives"};
}

// The ledger changes under the state's lock, since capture copies cursors from one to the other.
std::string save_order(const VerbRequest& request, const std::string& sink, const Config& config,
                       StateKeeper& state, Ledger* ledger) {
  const Verb verb = request.verb;
  if (verb == Verb::Forget) require_forgettable(sink, config, state);
  std::string done;
  const bool has_record = state.edit_lane(sink, [&](LaneRecord& lane) {
    done = edit_record(request, sink, lane);
    if (verb == Verb::Forget && ledger != nullptr)
      ledger->update(sink, [](LaneStanding& standing) { standing.durable.reset(); });
  });
  if (has_record) {
    state.save();
    return done;
  }
  if (verb == Verb::Resume) return fmt::format("sink {} is not paused", sink);
  if (LaneRecord none; verb == Verb::Acknowledge) return edit_record(request, sink, none);
  throw StopError{fmt::format("sink {} has not been started yet", sink),
                  "run the pipeline with it first, or take it out of the config"};
}

SinkFigures figures_of(const EngineLink& link, const std::string& sink) {
  SinkFigures copy;
  link.monitor().with_sink(sink, [&](const SinkFigures& figures) { copy = figures; });
  return copy;
}

bool has_obeyed(Verb verb, const std::string& sink, Engine& engine, const SinkFigures& before,
                const SinkFigures& now) {
  using Kind = Lane::Outcome::Kind;
  const Lane* const lane = engine.find_lane(sink);
  if (lane == nullptr) return true;
  const Kind kind = lane->outcome().kind;
  const bool is_paused = lane_record(engine.parts().state, sink).value_or(LaneRecord{}).is_paused;
  if (kind == Kind::Ended || kind == Kind::GaveUp) return true;
  if (verb == Verb::Pause) return kind == Kind::Paused || !is_paused;
  if (is_paused) return true;
  const bool has_moved = now.state_since != before.state_since;
  if (verb == Verb::Resume)
    return has_moved || (now.state != LaneState::Paused && now.state != LaneState::Parked);
  return (now.dead_letters_total > before.dead_letters_total && !now.failure) ||
         (has_moved && (now.state == LaneState::Parked || now.state == LaneState::Retrying));
}

}  // namespace

bool only_edits_record(Verb verb) {
  return verb == Verb::Pause || verb == Verb::Resume || verb == Verb::Skip ||
         verb == Verb::Forget || verb == Verb::Acknowledge;
}

std::vector<std::string> sinks_of(const VerbRequest& request, const Config& config) {
  const Verb verb = request.verb;
  std::vector<std::string> names;
  for (const std::string& name : request.sinks) {
    if (verb != Verb::Forget) config.require_sink(name);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  if (!names.empty()) return names;
  const bool takes_all = verb == Verb::Pause || verb == Verb::Resume || verb == Verb::Redrive ||
                         verb == Verb::Acknowledge;
  if (verb == Verb::Forget || (!takes_all && config.sinks.size() > 1))
    throw UsageError{fmt::format("{} needs a sink", verb_name(verb)), "add --sink NAME"};
  for (const SinkConfig& sink : config.sinks) names.push_back(sink.name);
  return names;
}

std::string order_at_rest(Verb verb, const std::string& sink, const Config& config,
                          StateKeeper& state) {
  return save_order({verb}, sink, config, state, nullptr);
}

std::string order_lane(const VerbRequest& request, const std::string& sink,
                       const EngineLink& link) {
  const Verb verb = request.verb;
  // A pipeline that has just started, or been given this sink, makes its record in a moment.
  if (verb == Verb::Pause) {
    link.repeat([&](Engine& engine) { return lane_record(engine.parts().state, sink).has_value(); },
                kTimeToObey);
  }
  const SinkFigures before = figures_of(link, sink);
  std::string done;
  link.once([&](Engine& engine) {
    Parts& parts = engine.parts();
    const std::shared_ptr<const Stage> stage = parts.board.stage();
    done = save_order(request, sink, *engine.config(), parts.state,
                      stage ? stage->ledger.get() : nullptr);
    Lane* const lane = engine.find_lane(sink);
    if (lane == nullptr || verb == Verb::Acknowledge) return;
    if (verb == Verb::Pause) {
      lane->look_at_record();
      return;
    }
    // What parked it may have been put right in the source.
    if (verb == Verb::Resume && before.failure && !before.failure->fix.empty())
      engine.capture().survey_again();
    // A sink that repeats a request by itself does not come back for orders.
    if (!before.trouble.empty()) lane->while_closed([] {});
    lane->try_again();
  });
  if (verb == Verb::Forget || verb == Verb::Acknowledge) return done;
  link.repeat(
      [&](Engine& engine) {
        return has_obeyed(verb, sink, engine, before, figures_of(link, sink));
      },
      verb == Verb::Pause ? std::nullopt : std::optional{kTimeToObey});
  return done;
}

}  // namespace tidemark
