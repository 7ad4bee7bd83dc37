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

  // The next event, without waiting; valid until the next call. After an empty result, the wakeup
  // is notified once there is more. Rethrows the dump's failure after the events that preceded it.
  std::optional<std::string_view> next();

 private:
  void read_ahead();

  const Wakeup& wakeup_;
  std::stop_source cancel_;
  std::stop_callback<std::function<void()>> pass_on_stop_;
  Dump dump_;
  // `taken_` and `arrived_` hold length-prefixed events. `unread_` is what is left of `taken_`.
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
