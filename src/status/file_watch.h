#pragma once

#include <thread>

#include "engine/monitor/monitor.h"
#include "status/dead_letter_tally.h"

namespace tidemark {

// Brings the monitor the verdicts that `verify` leaves in the state directory, and what the dead
// letter files hold. It reads them once before it returns, and then several times a second.
class FileWatch {
 public:
  explicit FileWatch(Monitor& monitor);

 private:
  void look();
  void read_dead_letters(const SinkConfig& sink);
  void read_new_verdicts(const Config& config);

  Monitor& monitor_;
  std::filesystem::file_time_type verdicts_written_;
  std::map<std::filesystem::path, DeadLetterTally> dead_letters_;
  std::jthread thread_;
};

}  // namespace tidemark
