#include "engine/engine.h"

#include <ranges>

#include "engine/lane/outbox_cleaner.h"
#include "os/log.h"
#include "transform/unheld_tables.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Kind = Lane::Outcome::Kind;

constexpr Duration kFirstComplaint = 5s;
constexpr Duration kComplaintInterval = 30s;
// After a failure, for the healthy sinks to finish what they have, so that it is not sent again.
constexpr Duration kTimeToStopAfterFailure = 3s;
// At a stop, the cleaner may be waiting for a log that has ended behind it.
constexpr Duration kTimeToClean = 1s;

template <typename Error>
bool is_a(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
    return false;
  } catch (const Error&) {
    return true;
  } catch (...) {
    return false;
  }
}

// An error that lists the tables which some sink goes without. Null if there are none.
std::exception_ptr omissions(const Stage& stage, const State& state) {
  std::vector<Problem> all;
  for (const TableProblem& problem : stage.survey->problems) {
    if (!problem.is_followed) all.push_back({problem.cause, problem.fix});
  }
  for (const SinkConfig& sink : stage.lanes) {
    for (const TableProblem& problem : unheld_problems(sink, state))
      all.push_back({problem.cause, problem.fix});
  }
  const auto problem = problem_in([&] { refuse(all); });
  return problem ? std::make_exception_ptr(StopError{problem->cause, problem->fix}) : nullptr;
}

}  // namespace

Engine::Engine(const World& world, std::shared_ptr<const Config> config, std::optional<Until> until,
               Capture::Options options, const Wakeup& wakeup)
    : config_{std::move(config)},
      state_{std::make_shared<StateKeeper>(world.items, world.runner)},
      parts_{world, *state_, board_, until, wakeup, capture_wakeup_},
      source_monitor_{parts_, state_.get(), &board_} {
  parts_.monitor.attach(state_);
  board_.subscribe(wakeup);
  capture_ = std::make_unique<Capture>(parts_, config_, options);
}

Engine::~Engine() {
  for (const auto& lane : lanes_ | std::views::values) lane->give_up("the pipeline has ended");
  capture_.reset();
  lanes_.clear();
  parts_.monitor.attach(nullptr);
}

Lane* Engine::find_lane(const std::string& name) const {
  const auto found = lanes_.find(name);
  return found == lanes_.end() ? nullptr : found->second.get();
}

void Engine::reconfigure(std::shared_ptr<const Config> config) {
  config_ = std::move(config);
  parts_.monitor.with_status([&](Status& status) { status.config = config_; });
  capture_->reconfigure(config_);
}

std::optional<Instant> Engine::step(Instant now) {
  parts_.items.require_lease();
  const Capture::Standing capture = capture_->standing();
  if (capture.failure) fail(capture.failure);
  board_.withdraw_untaken_starts(now);
  if (stop_deadline_) return wind_up(now);
  if (capture.has_ended) return std::nullopt;
  if (const std::shared_ptr<const Stage> stage = board_.stage()) {
    follow_stage(*stage);
    watch_lanes(*stage, now);
    if (stage->trial) refuse_hopeless_start();
    if (parts_.until && !capture.is_finishing && !stop_deadline_) finish_if_done(stage);
  }
  return stop_deadline_ ? now : now + 100ms;
}

// A sink under a new name must not be opened while its old lane has the destination.
void Engine::follow_stage(const Stage& stage) {
  std::erase_if(lanes_,
                [](const auto& lane) { return lane.second->outcome().kind == Kind::Ended; });
  if (std::ranges::any_of(lanes_,
                          [&](const auto& lane) { return stage.find_lane(lane.first) == nullptr; }))
    return;
  for (const SinkConfig& sink : stage.lanes) {
    if (!lanes_.contains(sink.name)) lanes_[sink.name] = std::make_unique<Lane>(parts_, sink.name);
  }
}

void Engine::watch_lanes(const Stage& stage, Instant now) {
  const Standings standings = stage.ledger ? stage.ledger->all() : Standings{};
  for (const auto& [name, lane] : lanes_) {
    lane->enforce_orders(now);
    const Lane::Outcome outcome = lane->outcome();
    // With an end to reach, the other lanes go on to it first.
    if (outcome.kind == Kind::GaveUp && (!parts_.until || !is_a<GaveUp>(outcome.error)))
      fail(outcome.error);
    if (outcome.kind != Kind::Running) continue;
    const auto standing = standings.find(name);
    const auto since = standing == standings.end() ? std::nullopt : standing->second.waiting_since;
    watch_for_stall(name, now - earlier(since, outcome.opening_since).value_or(now));
  }
}

// A slow sink may go on for as long as it moves.
void Engine::watch_for_stall(const std::string& name, Duration waited) {
  if (waited < kFirstComplaint && complaints_.erase(name) > 0)
    log::info("sink {} is moving again", name);
  if (waited >= kFirstComplaint) {
    if (Duration& next = complaints_.try_emplace(name, kFirstComplaint).first->second;
        waited >= next) {
      log::warning("waiting for sink {} for {}; its changes are kept meanwhile", name,
                   duration_text(next));
      next += kComplaintInterval;
    }
  }
  // A lane that is retrying gives up by itself, and says why.
  const auto limit = parts_.retry_limits(*config_).give_up_after;
  if (limit && waited >= *limit)
    lanes_.at(name)->give_up_if_blocked(
        fmt::format("no progress for {}: sink {} is stuck", duration_text(waited), name));
}

// Before the first stream there is nothing to guard, and a mistake is best reported at once.
void Engine::refuse_hopeless_start() {
  if (parts_.has_run()) return;
  std::exception_ptr first;
  bool all_are_refused = true;
  for (const SinkConfig& sink : board_.stage()->lanes) {
    const Lane* const lane = find_lane(sink.name);
    const std::exception_ptr error = lane != nullptr ? lane->outcome().error : nullptr;
    const bool is_cleaner = sink.name == OutboxCleaner::kName;
    if (is_a<UsageError>(error) || (error && is_cleaner)) fail(error);
    all_are_refused = all_are_refused && (error || is_cleaner);
    first = first ? first : error;
  }
  if (all_are_refused && first) fail(first);
}

void Engine::finish_if_done(const std::shared_ptr<const Stage>& stage) {
  std::exception_ptr failure;
  bool waits_for_cleaner = false;
  for (const SinkConfig& sink : stage->lanes) {
    const Lane* const lane = find_lane(sink.name);
    Lane::Outcome outcome = lane != nullptr ? lane->outcome() : Lane::Outcome{};
    if (outcome.kind == Kind::Paused) {
      outcome.error = std::make_exception_ptr(
          StopError{fmt::format("sink {} is paused", sink.name),
                    fmt::format("run `tidemark resume --sink {}`", sink.name)});
    }
    const bool is_running = outcome.kind == Kind::Running || outcome.kind == Kind::Ended ||
                            (outcome.kind != Kind::GaveUp && outcome.stage != stage);
    if (is_running && sink.name != OutboxCleaner::kName) return;
    waits_for_cleaner = waits_for_cleaner || is_running;
    if (!is_running && outcome.error && (!failure || is_a<GaveUp>(failure)))
      failure = outcome.error;
  }
  if (!failure && !waits_for_cleaner)
    failure = state_->read([&](const State& state) { return omissions(*stage, state); });
  if (failure) {
    fail(failure);
  } else if (!waits_for_cleaner) {
    capture_->finish(true);
  }
}

void Engine::stop() {
  if (stop_deadline_) return;
  if (board_.is_capturing()) log::info("stopping: delivering what has been received");
  stop_deadline_ = parts_.runner.now() + config_->shutdown_timeout;
  capture_->halt();
}

void Engine::fail(std::exception_ptr failure) {
  if (failure_) return;
  failure_ = std::move(failure);
  stop_deadline_ = earlier(stop_deadline_, parts_.runner.now() + kTimeToStopAfterFailure);
  capture_->halt();
}

bool Engine::have_lanes_ended(Instant now) {
  bool all_have_ended = has_stopped_lanes_;
  bool sinks_have_ended = has_stopped_lanes_;
  for (const auto& [name, lane] : lanes_) {
    const Lane::Outcome outcome = lane->outcome();
    if (outcome.kind == Kind::Ended && outcome.error) fail(outcome.error);
    if (outcome.kind == Kind::Ended || outcome.kind == Kind::GaveUp) continue;
    all_have_ended = false;
    sinks_have_ended = sinks_have_ended && name == OutboxCleaner::kName;
  }
  if (sinks_have_ended && !all_have_ended) {
    sinks_ended_at_ = earlier(sinks_ended_at_, now);
    if (now - sinks_ended_at_.value_or(now) > kTimeToClean)
      lanes_.at(OutboxCleaner::kName)->give_up("the pipeline has ended");
  }
  return all_have_ended;
}

// Capture halts, the lanes finish their transactions, and capture releases what they have done.
std::optional<Instant> Engine::wind_up(Instant now) {
  const Capture::Standing capture = capture_->standing();
  if (now >= stop_deadline_ && !std::exchange(is_overdue_, true)) {
    fail(std::make_exception_ptr(
        GaveUp{fmt::format("could not finish delivering within shutdown_timeout ({})",
                           duration_text(config_->shutdown_timeout))}));
    for (const auto& lane : lanes_ | std::views::values) lane->give_up("the pipeline has ended");
  }
  if (capture.has_halted && !std::exchange(has_stopped_lanes_, true)) {
    for (const auto& lane : lanes_ | std::views::values) lane->stop();
  }
  const bool all_have_ended = have_lanes_ended(now);
  if (all_have_ended && !capture.is_finishing) capture_->finish(false);
  if (!(all_have_ended && capture.has_ended) &&
      now < stop_deadline_.value_or(now) + kTimeToStopAfterFailure)
    return now + 20ms;
  if (capture.failure) capture_->save_cursors();
  if (failure_) std::rethrow_exception(failure_);
  return std::nullopt;
}

}  // namespace tidemark
