#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "os/wait.h"
#include "sources/mongodb/stream/change_stream.h"

namespace tidemark::mongodb {

// Reads a change stream one run ahead, so that the server builds a batch while we convert another.
class StreamThread {
 public:
  struct Setup {
    Endpoint endpoint;
    // See Hello::process. Another server would have to be checked for a gap first.
    std::string process;
    ChangeStream::Setup stream;
    std::function<bool(const Change&)> is_followed;
  };

  StreamThread(Setup setup, const Wakeup& wakeup, const std::stop_token& stop);
  StreamThread(const StreamThread&) = delete;
  StreamThread& operator=(const StreamThread&) = delete;
  ~StreamThread() { cancel_.request_stop(); }

  // The next run, without waiting. The wakeup is notified when one is ready. Rethrows the reading
  // thread's failure.
  std::optional<Changes> next();

 private:
  void read_ahead(Setup setup);
  void post(Changes changes);

  const Wakeup& wakeup_;
  std::stop_source cancel_;
  std::stop_callback<std::function<void()>> pass_on_stop_;
  ClusterTime posted_through_;
  std::mutex mutex_;
  std::condition_variable_any has_room_;
  std::optional<Changes> ready_;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace tidemark::mongodb
