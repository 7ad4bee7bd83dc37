#pragma once

#include <mutex>

#include "engine/lane/open_lane.h"

namespace tidemark {

// One sink's whole life: it opens the sink, plans, delivers, and after an error backs off or parks.
// Its trouble stays here. It runs as a task; the public members are for any thread.
class Lane {
 public:
  struct Outcome {
    enum class Kind : std::uint8_t {
      Running,
      // The sink has all that `run --until` asks for, under that stage.
      Done,
      Paused,
      Parked,
      GaveUp,
      // After stop(), or once its sink has left the config.
      Ended,
    };

    Kind kind = Kind::Running;
    std::shared_ptr<const Stage> stage;
    // For Parked and GaveUp, and for Ended if it could not end cleanly. While it runs, an error
    // that may be a mistake in the setup, if the sink has never been started.
    std::exception_ptr error;
    // Set while the lane waits for its sink to open or start.
    std::optional<Instant> opening_since;
  };

  Lane(Parts& parts, std::string name);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  [[nodiscard]] Outcome outcome() const;
  // Call when the lane's stored record has changed: the lane may be paused or resumed, or have
  // other jobs.
  void look_at_record();
  // Makes the lane retry at once, even if it is parked.
  void try_again();
  // Closes the sink, runs `change` on the lane's own task, and opens the sink again.
  void while_closed(std::function<void()> change);
  void stop();
  // Cancels whatever the lane is waiting for, and ends the lane with `reason` as its error.
  void give_up(const std::string& reason);
  // As give_up(), but only if the current attempt is over half a second old. Between attempts it
  // does nothing.
  void give_up_if_blocked(const std::string& reason);
  // Call regularly. A lane that is blocked in its sink cannot see its orders, so this cancels an
  // attempt that is overdue to close.
  void enforce_orders(Instant now);

 private:
  struct Orders {
    bool looks_at_record = false;
    bool tries_again = false;
    std::vector<std::function<void()>> changes;
    bool stops = false;
    std::optional<std::string> gives_up;
  };
  // A sink that has been opened, whether or not it is started. The destructor closes it.
  struct OpenedSink {
    std::shared_ptr<const Stage> stage;
    // Without the tables that it cannot hold.
    SinkConfig sink;
    SinkStatus status;
    std::vector<TableProblem> unheld;
    std::vector<SinkTable> renamed_away;

    OpenedSink(std::shared_ptr<const Stage> from, SinkConfig config)
        : stage{std::move(from)}, sink{std::move(config)} {}
    OpenedSink(const OpenedSink&) = delete;
    OpenedSink& operator=(const OpenedSink&) = delete;
    ~OpenedSink() { sink.sink->close(); }
  };

  void order(const std::function<void(Orders&)>& change);
  Runner::Turn step(Instant now);
  Instant work(Instant now);
  void take_orders();
  void follow_stage();
  Instant run_open(Instant now);
  void close();
  // Runs pending while_closed() changes. True if the lane must stay closed: it has no stage, or is
  // paused, parked or ending.
  bool rests();
  void open();
  void try_plan();
  void start();
  void start_on_former_journal(const LaneRecord& record);
  void start_sink(std::shared_ptr<const Stage> stage, const LaneRecord& record, Cursor from);
  void leave_former_journal();
  // Plans the sink's copy jobs and saves them. Empty if the state changed since the stage was
  // posted.
  std::optional<LaneRecord> plan();
  void require_readable(const SinkRecord& record) const;

  // These handle the exception in flight.
  void handle_failure();
  void lose_backlog(const BacklogLost& loss);
  void mend(const UnusableChange& change);
  void back_off(const RetryError& error);
  void park(const StopError& error, std::exception_ptr as_thrown);
  void note_trouble(LaneState state, const LaneTrouble& trouble);
  void note_progress();
  void set_state(LaneState state);
  void note_opening(std::optional<Instant> since);
  void set_outcome(Outcome::Kind kind, std::exception_ptr error = nullptr);
  [[nodiscard]] LaneRecord record() const;

  Parts& parts_;
  std::string name_;
  std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
  // The latest stage that the lane has seen.
  std::shared_ptr<const Stage> stage_;
  RetryPolicy retry_;
  Instant retry_at_;
  std::optional<Instant> first_refused_;
  Duration snapshot_patience_ = std::chrono::seconds{10};
  std::vector<std::function<void()>> changes_;
  LaneState state_ = LaneState::Closed;
  bool is_paused_ = false;
  bool is_parked_ = false;
  bool is_stopping_ = false;
  bool has_trouble_ = true;
  bool has_started_ = false;
  bool is_on_former_journal_ = false;
  std::shared_ptr<const Stage> tried_;
  std::unique_ptr<OpenedSink> opened_;
  std::unique_ptr<OpenLane> open_;

  mutable std::mutex mutex_;
  Orders orders_;
  Outcome outcome_;
  // Cancels the attempt under way, which began under `attempt_stage_`.
  std::stop_source cancel_;
  std::shared_ptr<const Stage> attempt_stage_;
  std::optional<Instant> opening_since_;
  Instant attempt_began_;
  bool is_delivering_ = false;
  bool must_close_ = false;
  std::optional<Instant> must_close_since_;
  std::unique_ptr<Runner::Task> task_;
};

}  // namespace tidemark
