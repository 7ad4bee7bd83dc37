#pragma once

#include <map>

#include "engine/capture/capture.h"
#include "engine/lane/lane.h"
#include "engine/monitor/source_monitor.h"

namespace tidemark {

// A pipeline for as long as it holds its lease: capture, one lane for each sink, and the watch on
// the source. It starts and ends them, and decides when the run is over. One thread at a time.
class Engine {
 public:
  // `wakeup` is notified when step() has something to do.
  Engine(const World& world, std::shared_ptr<const Config> config, std::optional<Until> until,
         Capture::Options options, const Wakeup& wakeup);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Says when to call again, or nothing once the run is over. Throws what the run has failed with,
  // and RetryError if the lease is lost.
  std::optional<Instant> step(Instant now);
  // Begins a graceful shutdown, which first delivers what has been received.
  void stop();

  // The members below serve the verbs (pause, reload and so on), on the engine's thread.
  [[nodiscard]] Parts& parts() { return parts_; }
  [[nodiscard]] const std::shared_ptr<const Config>& config() const { return config_; }
  // Null until capture has posted a stage that has it.
  [[nodiscard]] Lane* find_lane(const std::string& name) const;
  [[nodiscard]] Capture& capture() { return *capture_; }
  void reconfigure(std::shared_ptr<const Config> config);

 private:
  void follow_stage(const Stage& stage);
  void watch_lanes(const Stage& stage, Instant now);
  void watch_for_stall(const std::string& name, Duration waited);
  void refuse_hopeless_start();
  void finish_if_done(const std::shared_ptr<const Stage>& stage);
  bool have_lanes_ended(Instant now);
  std::optional<Instant> wind_up(Instant now);
  void fail(std::exception_ptr failure);

  std::shared_ptr<const Config> config_;
  std::shared_ptr<StateKeeper> state_;
  Wakeup capture_wakeup_;
  StageBoard board_;
  Parts parts_;
  SourceMonitor source_monitor_;
  std::unique_ptr<Capture> capture_;
  std::map<std::string, std::unique_ptr<Lane>> lanes_;
  // For each stalled lane: how long the stall must last before the next warning.
  std::map<std::string, Duration> complaints_;

  std::optional<Instant> stop_deadline_;
  bool has_stopped_lanes_ = false;
  bool is_overdue_ = false;
  std::optional<Instant> sinks_ended_at_;
  std::exception_ptr failure_;
};

}  // namespace tidemark
