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
    // As the sink was opened.
    SinkStatus status;
    LaneRecord record;
    Cursor start;
    Duration snapshot_patience;
    RetryPolicy& retry;
    std::shared_ptr<const Wakeup> wakeup;
    std::stop_token stop;
  };

  explicit OpenLane(Setup setup);
  OpenLane(const OpenLane&) = delete;
  OpenLane& operator=(const OpenLane&) = delete;
  // Closes the sink.
  ~OpenLane();

  // Says when to call again.
  Instant step(Instant now);

  // It ends at the first break between transactions at or after `through`. A load ends at once.
  void wind_down(Lsn through);
  // As for a stop: after what the journal's tail holds for it.
  void wind_down_near_end();
  void note_stale() { is_stale_ = true; }
  void look_for_jobs() { copies_.look_for_jobs(); }

  // It has wound down, or must be opened again, and all that it sent is durable.
  [[nodiscard]] bool has_ended() const;
  // It has all that `run --until` asks for.
  [[nodiscard]] bool is_done() const;
  [[nodiscard]] bool is_loading() const { return copies_.has_loads(); }
  // Whether it has moved, or has nothing to do, since this was last asked.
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
  void require_backlog();
  void require_latest_tables() const;
  void pass_over(const TableName& table) const;
  // True if it has sent anything.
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
  // Worked out once its loads are done.
  std::optional<Lsn> replay_end_;
  Lsn shown_;
  // While there are batches to deliver, showing takes at most a fifth of the time.
  DutyCycle showing_{4};
};

}  // namespace tidemark
