#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>

#include "os/wait.h"
#include "engine/monitor/status.h"

namespace tidemark {

class Mailbox;
struct Config;
struct State;

// Where the pipeline's threads leave word of how things stand, for the API to read. It outlives
// sessions, and nothing that is confirmed depends on it. Safe from any thread.
class Monitor {
 public:
  // Has `on_news` called, under the lock, whenever a sink's position moves or the source has been
  // read, for as long as it lives.
  class Subscription {
   public:
    Subscription(Monitor& monitor, std::function<void()> on_news);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

   private:
    Monitor& monitor_;
    std::list<std::function<void()>>::iterator entry_;
  };

  explicit Monitor(const Config& config);

  // `work` runs under the lock, so it must be short.
  template <typename Work>
  auto with_status(Work work) {
    const std::scoped_lock lock{mutex_};
    return work(status_);
  }
  Status snapshot();
  Phase phase();
  void announce();

  void enter(Phase phase);
  void start_streaming(std::string server_started_at);
  // A session has ended in an error, which came from that sink or else from the source.
  void note_failure(const std::string& sink, const std::string& reason);
  void note_state(const State& state);
  void note_load(std::optional<LoadFigures> load);

  // The running session's, or null.
  void attach(Mailbox* mailbox);
  // Ends the running session with a RetryError.
  void interrupt(const std::string& reason);

  // Whether those sinks show all that commits below `position`. If not, sees to it that they will.
  bool is_visible(const std::vector<std::size_t>& sinks, Lsn position);

  // Requests to whoever watches the source.
  void ask_for_reading() const { source_wanted_.notify(); }
  void ask_for_nudge();
  bool take_nudge() { return nudge_wanted_.exchange(false); }
  [[nodiscard]] const Wakeup& source_wanted() const { return source_wanted_; }

 private:
  const Config& config_;
  std::mutex mutex_;
  Status status_;
  Mailbox* mailbox_ = nullptr;
  std::list<std::function<void()>> subscribers_;
  Wakeup source_wanted_;
  std::atomic<bool> nudge_wanted_ = false;
};

}  // namespace tidemark
