#include "pipeline/monitor/slot_watch.h"

#include <utility>

#include "os/log.h"
#include "pipeline/monitor/assessment.h"
#include "pipeline/monitor/verdicts.h"
#include "postgres/server.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostSightings = 4096;

// A slot of that name is somebody else's on another server, or beyond what we ever offered.
bool owns_slot(const Config& config, const StateStore& store, postgres::Connection& sql) {
  const DatabaseId here = postgres::database_id(sql);
  const std::optional<postgres::Slot> slot = postgres::find_slot(sql, config.source.slot);
  const std::optional<State> state = store.load();
  return slot && state && state->slot == config.source.slot &&
         slot->confirmed <= state->offered.value_or(slot->confirmed) &&
         std::to_string(state->server.database) == here.oid &&
         (here.system_id == "unknown" || here.system_id == state->server.system_id);
}

}  // namespace

SlotWatch::SlotWatch(const Config& config, Monitor& monitor, StateStore& store)
    : config_{config},
      monitor_{monitor},
      store_{store},
      dead_letters_{tally_dead_letters(config)},
      thread_{[this](const std::stop_token& stop) { run(stop); }} {}

void SlotWatch::run(const std::stop_token& stop) {
  const std::stop_callback wake_on_stop{stop, [this] { monitor_.ask_for_reading(); }};
  postgres::BriefConnection sql{config_.source.endpoint, stop};
  while (!stop.stop_requested()) {
    read_new_verdicts();
    read_dead_letters();
    try {
      sql.close_if_old(Clock::now());
      poll(sql.get());
      // However many ask, the source gets a few hundred queries a second at most.
      sleep_unless_stopped(2ms, stop);
      monitor_.source_wanted().wait(1s);
    } catch (const std::exception& error) {
      sql.close();
      monitor_.with_status([&](Status& status) { status.source_trouble = error.what(); });
      sleep_unless_stopped(1s, stop);
    }
  }
}

void SlotWatch::poll(postgres::Connection& sql) {
  if (monitor_.take_nudge()) {
    std::this_thread::sleep_until(next_nudge_);
    postgres::nudge_wal(sql);
    next_nudge_ = Clock::now() + 50ms;
  }
  const auto streaming_from = [this] {
    return monitor_.with_status([](const Status& status) { return status.streaming_from; });
  };
  const std::string before = streaming_from();
  const postgres::WalReading wal = postgres::read_wal(sql, config_.source.slot);
  note(wal);
  // After a failover, the old server may stay silent for a long time.
  if (!before.empty() && before != wal.started_at && before == streaming_from())
    monitor_.interrupt("the source has restarted, or become another server");
  monitor_.announce();
  keep_budget(sql, wal);
}

void SlotWatch::note(const postgres::WalReading& wal) {
  // After a restore, the positions seen before mean nothing.
  if (!sightings_.empty() && wal.flushed < sightings_.back().second) sightings_.clear();
  if (sightings_.empty() || wal.flushed > sightings_.back().second)
    sightings_.emplace_back(wal.asked, wal.flushed);
  if (sightings_.size() > kMostSightings) {
    std::size_t place = 0;
    std::erase_if(sightings_, [&place](const auto&) { return place++ % 2 == 1; });
  }
  monitor_.with_status([&](Status& status) {
    status.note_reading(wal);
    const Lsn durable = status.everywhere(&SinkFigures::durable);
    while (!sightings_.empty() && sightings_.front().second <= durable) sightings_.pop_front();
    status.behind_since =
        sightings_.empty() ? std::nullopt : std::optional{sightings_.front().first};
  });
}

// The record comes first, so that whoever finds the slot gone knows that it may load again.
void SlotWatch::keep_budget(postgres::Connection& sql, const postgres::WalReading& wal) {
  const auto warning = budget_warning(config_, wal);
  if (!warning || !wal.slot) return;
  if (wal.asked >= next_warning_) {
    log::warning("{}; `tidemark status` says what is holding it", *warning);
    next_warning_ = wal.asked + 1min;
  }
  const std::uint64_t budget = config_.source.wal_budget.value_or(UINT64_MAX);
  if (!config_.source.drops_slot_over_budget || wal.slot->retained <= budget ||
      !store_.holds_lease() || !owns_slot(config_, store_, sql)) {
    return;
  }
  const std::string reason =
      fmt::format("slot {} was dropped because it kept {} of WAL, over its wal_budget of {}",
                  config_.source.slot, size_text(wal.slot->retained), size_text(budget));
  store_.record_dropped_slot(reason);
  monitor_.with_status([](Status& status) { status.slot_dropped = true; });
  monitor_.interrupt("the slot is over its wal_budget");
  postgres::drop_slot_if_over(sql, config_.source.slot, budget);
  log::error("{}; the tables will be loaded again once the sinks can take them", reason);
}

void SlotWatch::read_dead_letters() {
  for (auto& [sink, tally] : dead_letters_) {
    try {
      const std::uint64_t seen = config_.sinks[sink].dead_letters->load();
      const DeadLetterFigures& figures = tally.refresh();
      monitor_.with_status([&, index = sink](Status& status) {
        status.sinks[index].dead_letters = figures;
        status.sinks[index].dead_letters_seen = seen;
      });
    } catch (const StopError& error) {
      log::warn_once(error.cause(), error.fix());
    }
  }
}

void SlotWatch::read_new_verdicts() try {
  std::error_code missing;
  const auto written = std::filesystem::last_write_time(verdicts_file(config_.state_dir), missing);
  if (std::exchange(verdicts_written_, written) == written) return;
  auto verdicts = read_verdicts(config_.state_dir);
  monitor_.with_status([&](Status& status) { status.verdicts.swap(verdicts); });
} catch (const StopError& error) {
  log::warning("{}", error.what());
}

}  // namespace tidemark
