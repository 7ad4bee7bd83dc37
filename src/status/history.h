// What a run leaves for the next one, and for `status` while none runs: why it ended, how long its
// sinks have been behind, and its last jobs. No promise rests on this file, so it is never synced,
// and one that cannot be read or written counts as empty.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engine/monitor/monitor.h"

namespace tidemark {

struct RunHistory {
  // Nothing if the pipeline has never run in that directory.
  std::optional<RunEnd> end;
  std::map<std::string, LagMark> lags;
  // Only those that have ended, oldest first.
  std::vector<JobReport> jobs;
};

RunHistory read_history(const std::filesystem::path& state_dir);

// Gives the monitor the last run's history, and keeps the file up to date from then on. The caller
// must hold the state directory's lock.
class HistoryKeeper {
 public:
  explicit HistoryKeeper(Monitor& monitor);

  // Without this call, the file says that the process died.
  void record_end(RunEnd end);

 private:
  void update();

  Monitor& monitor_;
  std::filesystem::path state_dir_;
  RunHistory history_;
  std::string written_;
  std::jthread thread_;
};

}  // namespace tidemark
