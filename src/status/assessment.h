#pragma once

#include "config/config.h"
#include "engine/monitor/status.h"

namespace tidemark {

// What a status means. No I/O.
struct Assessment {
  struct Holder {
    std::size_t sink = 0;
    std::string reason;
  };

  // Any of these makes the pipeline not ready.
  std::vector<std::string> problems;
  std::vector<std::string> warnings;
  std::optional<std::uint64_t> lag_bytes;
  // In time, which a source that counts transactions knows without its bytes.
  bool knows_lag = false;
  Duration lag_time{};
  std::optional<std::uint64_t> wal_budget;
  // The sink that has had the slot waiting for longest.
  std::optional<Holder> holder;
  // The source is over its budget, and the journal cannot relieve it.
  bool is_wal_unbounded = false;
  // In the config's order.
  std::vector<bool> stuck;
  // Each with what is wrong with it.
  std::map<CopyName, std::string> wrong_copies;
};

Assessment assess(const Status& status, Instant now);

// The WAL beyond a position. Nothing if either is unknown.
std::optional<std::uint64_t> bytes_behind(const Status& status, Lsn position);
// Zero for a sink that lacks nothing. Nothing if that is unknown.
std::optional<Duration> time_behind(const Status& status, const SinkFigures& sink, Instant now);
// False if capture has hung. None of its own waits is nearly as long.
bool is_alive(const Status& status, Instant now);

}  // namespace tidemark
