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
  Duration lag_time{};
  std::optional<std::uint64_t> wal_budget;
  // The sink that has had the slot waiting for longest.
  std::optional<Holder> holder;
  // In the config's order.
  std::vector<bool> stuck;
  // Each with what is wrong with it.
  std::map<CopyName, std::string> wrong_copies;
};

Assessment assess(const Config& config, const Status& status, Instant now);

// The WAL beyond a position. Nothing if either is unknown.
std::optional<std::uint64_t> bytes_behind(const Status& status, Lsn position);
// Nothing unless the slot's WAL nears the budget.
std::optional<std::string> budget_warning(const Config& config, const postgres::WalReading& wal);
// False if a session's main thread has hung. None of its own waits is nearly as long.
bool is_alive(const Status& status, Instant now);

}  // namespace tidemark
