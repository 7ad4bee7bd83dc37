#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <set>

#include "engine/monitor/status.h"
#include "engine/stage.h"
#include "state/state_keeper.h"

namespace tidemark {

// Where the engine's tasks leave word of how things stand, for the API to read. It outlives the
// engine, and nothing that is released depends on it. Safe from any thread.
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
  // How a requested job has fared, beyond what the state says.
  struct JobNews {
    std::uint64_t rows = 0;
    std::optional<std::string> failure;
  };

  explicit Monitor(std::shared_ptr<const Config> config) { status_.config = std::move(config); }

  // `work` runs under the lock, so it must be short. The status lacks what snapshot() fills in.
  template <typename Work>
  auto with_status(Work work) {
    const std::scoped_lock lock{mutex_};
    return work(status_);
  }
  template <typename Work>
  void with_sink(const std::string& name, Work work) {
    const std::scoped_lock lock{mutex_};
    work(sinks_[name]);
  }
  [[nodiscard]] Status snapshot() const;
  [[nodiscard]] std::shared_ptr<const Config> config() const;
  [[nodiscard]] Phase phase() const;
  [[nodiscard]] std::optional<SourceHealth> health() const;
  [[nodiscard]] JobNews job_news(const std::string& id) const;
  void announce();

  // The running engine's, or null.
  void attach(std::shared_ptr<const StateKeeper> state);
  void follow(std::shared_ptr<const Stage> stage);
  void stand_by(bool is_standing_by);
  void start_streaming(std::string server_started_at);
  void stop_streaming();
  void note_source_failure(const std::string& reason, Instant now);
  void note_stream(const StreamFigures& stream, Instant now);
  void note_health(const SourceHealth& health);
  void count(const Batch& batch);
  void note_drift(const std::set<TableName>& tables);
  // That many transactions have become durable, the oldest of which committed then.
  void note_latency(const std::string& sink, Timestamp committed, std::uint64_t commits);
  void note_job_rows(const std::string& id, std::uint64_t rows);
  void note_job_failure(const std::string& id, std::string cause);

  // Whether the sink shows all that commits below `position`. If not, sees to it that it will.
  [[nodiscard]] bool is_visible(const std::string& sink, Lsn position) const;

  // Requests to whoever watches the source.
  void ask_for_reading() const { source_wanted_.notify(); }
  void ask_for_nudge();
  bool take_nudge() { return nudge_wanted_.exchange(false); }
  [[nodiscard]] const Wakeup& source_wanted() const { return source_wanted_; }

 private:
  // These need the mutex.
  [[nodiscard]] Phase phase_with_lanes() const;
  [[nodiscard]] Timestamp on_our_clock(Timestamp source_time) const;
  void add_standing(const LaneStanding& lane, const Journal& journal, SinkFigures& sink) const;
  JobNews& news_of(const std::string& id);

  mutable std::mutex mutex_;
  // Its phase is the source's alone.
  Status status_;
  std::map<std::string, SinkFigures> sinks_;
  std::shared_ptr<const StateKeeper> state_;
  std::shared_ptr<const Stage> stage_;
  // When each end of the source's log was first seen, from the first that some sink lacks.
  std::deque<std::pair<Instant, Lsn>> sightings_;
  std::deque<std::pair<std::string, JobNews>> jobs_;
  std::list<std::function<void()>> subscribers_;
  Wakeup source_wanted_;
  std::atomic<bool> nudge_wanted_ = false;
};

}  // namespace tidemark
