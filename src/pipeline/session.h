#pragma once

#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "pipeline/config.h"
#include "pipeline/crash_point.h"
#include "pipeline/state_store.h"
#include "pipeline/streamer.h"

namespace tidemark {

// Where `run` should end by itself.
struct Until {
  // Nothing means now.
  std::optional<Lsn> lsn;
};

// What outlives a session.
struct Pipeline {
  const Config& config;
  StateStore store;
  RetryPolicy retry;
  CrashPoint crash_point;
  std::stop_token stop;

  std::optional<Until> until;
  // Worked out once, so that reconnecting does not move it.
  std::optional<Lsn> until_position;
  std::optional<std::string> known_gap;
  std::optional<Instant> stream_again_at;
  std::set<std::string> warnings_given;
};

// One attempt: connect, plan, load what is due, and stream. Whatever ends it, a crash included,
// the next one starts from the slot and the state alone.
StreamEnd run_session(Pipeline& pipeline);

}  // namespace tidemark
