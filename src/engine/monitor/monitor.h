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
  // Null while no engine has one.
  [[nodiscard]] std::shared_ptr<const Stage> stage() const;
  // Null unless the engine is running.
  [[nodiscard]] std::shared_ptr<const StateKeeper> state() const;
  [[nodiscard]] Phase phase() const;
  [[nodiscard]] std::optional<SourceHealth> health() const;
  [[nodiscard]] JobNews job_news(const std::string& id) const;
  // The latest jobs and all that have not ended, oldest first.
  [[nodiscard]] std::vector<JobReport> recent_jobs() const;
  // Lag marks for the sinks that are well behind. Empty while their cursors are unknown.
  [[nodiscard]] std::optional<std::map<std::string, LagMark>> lag_marks() const;
  void announce();

  // Takes over the previous run's lag marks and jobs. Call it before attach().
  void inherit(std::map<std::string, LagMark> lags, const std::vector<JobReport>& jobs);

  // Sets the running engine's state. Pass null when the engine ends.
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
  // Records that `commits` transactions became durable, the oldest of which committed at
  // `committed`.
  void note_latency(const std::string& sink, Timestamp committed, std::uint64_t commits);
  // Replaces what was noted of that job before, unless the job was given up.
  void note_job(JobReport job);
  void note_job_progress(const std::string& sink, const JobFigures& figures, Instant now);

  // Whether the sink shows all that commits below `position`. If not, sees to it that it will.
  [[nodiscard]] bool is_visible(const std::string& sink, Lsn position) const;

  // Requests to whoever watches the source.
  void ask_for_reading() const { source_wanted_.notify(); }
  void ask_for_nudge();
  bool take_nudge() { return nudge_wanted_.exchange(false); }
  [[nodiscard]] const Wakeup& source_wanted() const { return source_wanted_; }

 private:
  // The caller of these four must hold mutex_.
  [[nodiscard]] Phase phase_with_lanes() const;
  [[nodiscard]] Timestamp on_our_clock(Timestamp source_time) const;
  [[nodiscard]] std::optional<Instant> behind_since(const std::string& sink,
                                                    const LaneStanding& lane) const;
  static void add_standing(const LaneStanding& lane, const Journal& journal, SinkFigures& sink);

  mutable std::mutex mutex_;
  // status_.phase reflects the source alone; phase_with_lanes() adds the lanes.
  Status status_;
  std::map<std::string, SinkFigures> sinks_;
  std::shared_ptr<const StateKeeper> state_;
  std::shared_ptr<const Stage> stage_;
  // When each end of the source's log was first seen, from the first that some sink lacks.
  std::deque<std::pair<Instant, Lsn>> sightings_;
  // Sightings begin with the process, so these stand in for the earlier ones until a sink moves.
  std::map<std::string, LagMark> inherited_lags_;
  std::deque<JobReport> jobs_;
  std::list<std::function<void()>> subscribers_;
  Wakeup source_wanted_;
  std::atomic<bool> nudge_wanted_ = false;
};

}  // namespace tidemark
