#pragma once

#include <deque>
#include <filesystem>
#include <thread>

#include "config/config.h"
#include "status/dead_letter_tally.h"
#include "engine/monitor/monitor.h"
#include "state/state_store.h"

namespace tidemark {

// Reads the source's WAL and our slot every second, and at once when asked, and holds the slot to
// its budget. It runs beside the sessions, since a slot is most dangerous while none can start.
// It also brings the monitor the verdicts that `verify` leaves in the state directory, and
// what the dead letter files hold.
class SlotWatch {
 public:
  SlotWatch(const Config& config, Monitor& monitor, StateStore& store);

 private:
  void run(const std::stop_token& stop);
  void poll(postgres::Connection& sql);
  void note(const postgres::WalReading& wal);
  void keep_budget(postgres::Connection& sql, const postgres::WalReading& wal);
  void read_new_verdicts();
  void read_dead_letters();

  const Config& config_;
  Monitor& monitor_;
  StateStore& store_;
  // When each position was first seen, from the first that some sink lacks.
  std::deque<std::pair<Instant, Lsn>> sightings_;
  Instant next_warning_;
  Instant next_nudge_;
  std::filesystem::file_time_type verdicts_written_;
  // By the sink's place in the config.
  std::map<std::size_t, DeadLetterTally> dead_letters_;
  std::jthread thread_;
};

}  // namespace tidemark
