#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "os/wait.h"
#include "sources/mysql/binlog/dump.h"

namespace tidemark::mysql {

// Reads a Dump ahead on a thread of its own, since the client library can only block.
class DumpThread {
 public:
  DumpThread(const SourceConfig& source, const Server& server, const GtidSet& from,
             const Wakeup& wakeup, const std::stop_token& stop);
  DumpThread(const DumpThread&) = delete;
  DumpThread& operator=(const DumpThread&) = delete;
  ~DumpThread() { cancel_.request_stop(); }

  // Does not wait. After giving nothing, it notifies the wakeup once it has more. Valid until the
  // next call. Throws what the dump has, after the events before that.
  std::optional<std::string_view> next();

 private:
  void read_ahead();

  const Wakeup& wakeup_;
  std::stop_source cancel_;
  std::stop_callback<std::function<void()>> pass_on_stop_;
  Dump dump_;
  // Both hold events, each after its size.
  std::string taken_;
  std::string_view unread_;
  std::mutex mutex_;
  std::condition_variable_any has_room_;
  std::string arrived_;
  bool is_awaited_ = false;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace tidemark::mysql
