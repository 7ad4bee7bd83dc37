#include "engine/monitor/source_monitor.h"

#include "engine/backlog.h"
#include "os/log.h"
#include "sources/wal_budget.h"
#include "state/side_items.h"

namespace tidemark {

using namespace std::chrono_literals;

std::optional<std::string> budget_warning(const Config& config, const SourceHealth& health) {
  const auto budget = wal_budget_of(config.source, health);
  if (!budget || !health.retention || health.retention->bytes <= *budget / 5 * 4)
    return std::nullopt;
  return fmt::format("slot {} keeps {} of WAL, and {} is {}", config.source.slot,
                     size_text(health.retention->bytes),
                     budget == health.retention_limit ? "max_slot_wal_keep_size" : "wal_budget",
                     size_text(*budget));
}

SourceMonitor::SourceMonitor(const World& world, StateKeeper* state, StageBoard* board)
    : world_{world},
      state_{state},
      board_{board},
      task_{world.runner.start([this](Instant now) { return step(now); },
                               world.monitor.source_wanted())} {}

// However many ask, the source gets a few hundred queries a second at most.
Runner::Turn SourceMonitor::step(Instant now) try {
  if (now < next_poll_) return {next_poll_};
  poll(now);
  next_poll_ = world_.runner.now() + 2ms;
  return {is_nudge_due_ ? next_nudge_ : now + (is_near_budget_ ? 200ms : 1s)};
} catch (const std::exception& error) {
  world_.monitor.with_status([&](Status& status) { status.source_trouble = error.what(); });
  next_poll_ = now + 1s;
  return {next_poll_};
}

void SourceMonitor::poll(Instant now) {
  Monitor& monitor = world_.monitor;
  if (const auto config = monitor.config(); std::exchange(config_, config) != config)
    probe_ = world_.make_source(config_, {})->probe(cancel_.get_token());
  is_nudge_due_ = monitor.take_nudge() || is_nudge_due_;
  if (is_nudge_due_ && now >= next_nudge_) {
    is_nudge_due_ = false;
    probe_->nudge();
    next_nudge_ = now + 50ms;
  }
  SourceHealth health = probe_->health();
  if (const auto released = state_ == nullptr || health.keeps_log_for_us
                                ? std::nullopt
                                : state_->read([](const State& state) { return state.released; }))
    probe_->judge(*released, health);
  monitor.note_health(health);
  monitor.announce();
  keep_budget(health);
}

// The record comes first, so that whoever finds the slot gone knows that it may load again.
void SourceMonitor::keep_budget(const SourceHealth& health) {
  const auto warning = budget_warning(*config_, health);
  is_near_budget_ = warning.has_value();
  if (!warning || !health.retention) return;
  if (health.asked >= next_warning_) {
    log::warning("{}; `tidemark status` says what is holding it", *warning);
    next_warning_ = health.asked + 1min;
  }
  const SourceConfig& source = config_->source;
  const std::uint64_t budget = source.wal_budget.value_or(UINT64_MAX);
  if (source.on_wal_budget != OnWalBudget::DropSlot || health.retention->bytes <= budget ||
      board_ == nullptr || !world_.items.holds_lease() ||
      !probe_->retains_for(
          state_->read([&](const State& state) { return source_memory(state, world_.items); })))
    return;
  const std::string reason =
      fmt::format("slot {} was dropped because it kept {} of WAL, over its wal_budget of {}",
                  source.slot, size_text(health.retention->bytes), size_text(budget));
  board_->set_dropped_slot(reason);
  try {
    save_dropped_slot(world_.items, reason);
  } catch (const std::runtime_error& error) {
    log::warning("cannot record that the slot is being dropped: {}", error.what());
  }
  world_.monitor.with_status([](Status& status) { status.slot_dropped = true; });
  probe_->give_up_retention(budget);
  log::error("{}; the tables will be loaded again once a sink can take them", reason);
}

}  // namespace tidemark
