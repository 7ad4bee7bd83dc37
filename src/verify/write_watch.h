#pragma once

#include <mutex>
#include <thread>

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

// Notes which tables are written from now on, without disturbing the pipeline.
class WriteWatch {
 public:
  WriteWatch(const Config& config, const Survey& survey, SourceProbe& probe, std::stop_token stop);

  // The tables written since construction. Waits until a write is seen, or all that has committed
  // by now has been read.
  std::set<TableName> written();

 private:
  void read(const Config& config, Lsn start, const std::stop_token& ends);

  SourceProbe& probe_;
  std::stop_token stop_;
  Wakeup wakeup_;
  std::unique_ptr<ChangeReader> reader_;
  std::mutex mutex_;
  std::set<TableName> written_;
  Lsn received_;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace tidemark
