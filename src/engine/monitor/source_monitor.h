#pragma once

#include "engine/parts.h"

namespace tidemark {

// A warning once the retained log exceeds four fifths of the WAL budget, and otherwise empty.
std::optional<std::string> budget_warning(const Config& config, const SourceHealth& health);

// Asks the source how it stands every second, and at once when asked, as a task of its own: what it
// keeps for us is most dangerous while capture cannot start. Under on_wal_budget = "drop_slot" it
// also gives that up.
class SourceMonitor {
 public:
  // `state` and `board` are null while standing by.
  SourceMonitor(const World& world, StateKeeper* state, StageBoard* board);
  SourceMonitor(const SourceMonitor&) = delete;
  SourceMonitor& operator=(const SourceMonitor&) = delete;
  ~SourceMonitor() { cancel_.request_stop(); }

 private:
  Runner::Turn step(Instant now);
  void poll(Instant now);
  void keep_budget(const SourceHealth& health);

  const World& world_;
  StateKeeper* state_;
  StageBoard* board_;
  std::stop_source cancel_;
  std::shared_ptr<const Config> config_;
  std::unique_ptr<SourceProbe> probe_;
  Instant next_poll_;
  Instant next_nudge_;
  Instant next_warning_;
  bool is_nudge_due_ = false;
  bool is_near_budget_ = false;
  std::unique_ptr<Runner::Task> task_;
};

}  // namespace tidemark
