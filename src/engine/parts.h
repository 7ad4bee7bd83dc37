#pragma once

#include "engine/monitor/monitor.h"
#include "engine/stage.h"
#include "journal/file_system.h"
#include "os/runner.h"
#include "state/state_keeper.h"

namespace tidemark {

// Where `run` should end by itself.
struct Until {
  // Empty for the source's position at the start of the run.
  std::optional<Lsn> lsn;
};

// A run that has an end gives up in time even if the config does not say when.
inline RetryLimits retry_limits_of(const Config& config, const std::optional<Until>& until) {
  RetryLimits limits = config.retry;
  if (until && !limits.give_up_after && !limits.never_gives_up)
    limits.give_up_after = std::chrono::minutes{5};
  return limits;
}

// What the engine is given. The simulation supplies its own of each.
struct World {
  using MakeSource =
      std::function<std::unique_ptr<Source>(std::shared_ptr<const Config>, std::stop_token)>;

  Runner& runner;
  FileSystem& files;
  // The stored state. The caller holds its lease.
  Items& items;
  Monitor& monitor;
  MakeSource make_source;
  CrashPoint crash_point;
  // Bytes for remembering the keys that change while a backfill's chunk is on its way.
  std::size_t touch_memory = 4 * kMiB;
};

// What capture and the lanes share. The engine owns it.
struct Parts : World {
  StateKeeper& state;
  StageBoard& board;
  std::optional<Until> until;
  const Wakeup& engine;
  const Wakeup& capture;

  // There is a state, so the setup has worked before.
  [[nodiscard]] bool has_run() const {
    return state.read([](const State& whole) { return !whole.source.empty(); });
  }
  [[nodiscard]] RetryLimits retry_limits(const Config& config) const {
    return retry_limits_of(config, until);
  }
};

}  // namespace tidemark
