#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>

#include "config/config.h"
#include "engine/control.h"
#include "transform/crash_point.h"
#include "engine/monitor/monitor.h"
#include "state/state_store.h"
#include "pipeline/streamer.h"

namespace tidemark {

// Where `run` should end by itself.
struct Until {
  // Nothing means now.
  std::optional<Lsn> lsn;
};

// What a sink made durable in the last session, which the slot may not have heard of.
struct Delivered {
  Epoch epoch;
  std::uint32_t timeline = 0;
  std::string incarnation;
  std::optional<Position> position;
};

// What a pipeline shares with the process around it.
struct Host {
  const Config& config;
  StateStore& store;
  Monitor& monitor;
  Control& control;
  std::stop_token stop;
};

// What outlives a session.
struct Pipeline : Host {
  RetryPolicy retry;
  CrashPoint crash_point;
  std::optional<Until> until;
  // Worked out once, so that reconnecting does not move it.
  std::optional<Lsn> until_position;
  std::optional<std::string> known_gap;
  std::optional<Instant> stream_again_at;
  Instant catch_up_after;
  std::map<std::size_t, Delivered> delivered;
  // The source and every sink have been opened once, by us or by the instance that we
  // stood by for. See PassingRefusal.
  bool has_started = false;
  // See StartFacts.
  Lsn sent_through;
  std::optional<Epoch> sent_in;
  // The instance that we took over from may be frozen, with the slot in its hands.
  bool ends_slot_reader = false;
  // The last session began after that, so a gap that it found has another cause.
  bool knew_of_dropped_slot = false;
};

// One attempt: connect, plan, load what is due, and stream. Whatever ends it, a crash included,
// the next one needs only the slot and the state.
StreamEnd run_session(Pipeline& pipeline);

}  // namespace tidemark
