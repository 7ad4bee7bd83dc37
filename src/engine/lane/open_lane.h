#pragma once

#include "engine/lane/backlog_lost.h"
#include "engine/lane/copy_queue.h"
#include "engine/lane/intake.h"
#include "engine/lane/lane_receipts.h"
#include "engine/lane/lane_rejects.h"
#include "engine/lane/shape_announcer.h"
#include "transform/feed.h"

namespace tidemark {

// One attempt of a lane, from starting its sink to closing it: the stream, and its copy jobs. Any
// error ends it.
class OpenLane {
 public:
  struct Setup {
    Parts& parts;
    std::shared_ptr<const Stage> stage;
    const SinkConfig& sink;
    // What the sink reported when it was opened.
    SinkStatus status;
    LaneRecord record;
    Cursor start;
    Duration snapshot_patience;
    RetryPolicy& retry;
    std::shared_ptr<const Wakeup> wakeup;
    std::stop_token stop;
    // Told when the sink reports work before it has started.
    std::function<void()> on_starting_work;
  };

  explicit OpenLane(Setup setup);
  OpenLane(const OpenLane&) = delete;
  OpenLane& operator=(const OpenLane&) = delete;
  // Closes the sink.
  ~OpenLane();

  // Says when to call again.
  Instant step(Instant now);

  // The attempt ends at the first break between transactions at or after `through`. A load ends at
  // once.
  void wind_down(Lsn through);
  // Winds down after the journal's in-memory tail, or at the next break if the lane is reading from
  // disk.
  void wind_down_near_end();
  void note_stale() { is_stale_ = true; }
  void look_for_jobs() { copies_.look_for_jobs(); }

  // The attempt has wound down, or must be opened again, and all that it sent is durable.
  [[nodiscard]] bool has_ended() const;
  // The sink has all that `run --until` asks for.
  [[nodiscard]] bool is_done() const;
  [[nodiscard]] bool is_loading() const { return copies_.has_loads(); }
  // Whether the lane has moved, or has nothing to do, since this was last asked.
  bool take_progress();

 private:
  // What the ledger was last told. See LaneStanding.
  struct Published {
    Cursor durable;
    Lsn visible;
    Lsn incomplete_below;
    bool is_reading;
    bool wants_more;
    bool hides_replay;
    Lsn limit;
    Lsn needs_capture_through;

    friend bool operator==(const Published&, const Published&) = default;
  };

  // What a mirror's record says as its sink starts. See SinkSession.
  struct Mending {
    std::set<TableId> rereads;
    std::map<TableId, std::string> rebuilds;
    std::map<TableId, Conformer::Rest> rests;
  };

  [[nodiscard]] Mending find_mending() const;
  [[nodiscard]] Feed::Setup feed_setup();
  [[nodiscard]] CopyQueue::Setup copies_setup();
  [[nodiscard]] CopyQueue::Place place() const;
  [[nodiscard]] std::optional<Lsn> ending() const;
  [[nodiscard]] bool has_reached(Lsn ending) const;
  bool stream();
  void account_for(Lsn commit);
  void require_backlog();
  void require_latest_tables() const;
  void pass_over(const TableName& table) const;
  // Does the work that waits until the lane has caught up: schema events, finishing rebuilds and
  // Sink::settle(). True if it sent anything.
  bool settle();
  void deliver(std::shared_ptr<const Batch> batch, bool is_load, bool ends_replay = false);
  void before_stream(std::span<const Event> events);
  Lsn replay_end();
  void show_if_awaited(bool is_busy, Instant now);
  void publish();

  Setup setup_;
  Parts& parts_;
  const Stage& stage_;
  SinkCapabilities can_;
  bool has_started_ = false;
  Mending mending_;
  ShapeAnnouncer announcer_;
  Intake intake_;
  LaneRejects rejects_;
  LaneReceipts receipts_;
  // For a sink that hides replays: the highest commit that it may have been sent.
  Lsn sent_through_;
  bool is_replaying_;
  Feed feed_;
  CopyQueue copies_;

  BatchId last_sent_ = 0;
  std::optional<Published> published_;
  bool has_streamed_ = false;
  bool is_dry_ = false;
  bool has_announced_ = false;
  bool is_settled_ = false;
  bool is_stale_ = false;
  bool wants_more_ = false;
  std::optional<Lsn> winds_down_at_;
  // Where the hidden replay ends. Worked out once the loads are done.
  std::optional<Lsn> replay_end_;
  Lsn shown_;
  // While there are batches to deliver, showing takes at most a fifth of the time.
  DutyCycle showing_{4};
};

}  // namespace tidemark
