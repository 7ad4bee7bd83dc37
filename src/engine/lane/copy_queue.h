#pragma once

#include "copy/snapshot_copy.h"
#include "copy/stream_copy.h"
#include "engine/parts.h"

namespace tidemark {

// Runs the copy jobs that an open lane's record lists: its loads first and together, and then the
// others one at a time. It keeps the lane's route in step with the record.
class CopyQueue final : private CopyOutlet {
 public:
  struct Setup {
    Parts& parts;
    const Stage& stage;
    const SinkConfig& sink;
    Route& route;
    std::function<BatchId(std::unique_ptr<Batch>)> send;
    std::function<BatchId()> last_durable;
    const SinkStatus& status;
    // The rebuild ids that the sink was started with, by table.
    std::map<TableId, std::string> rebuilds;
    // The sink's other tables can be streamed while a snapshot is held up.
    bool may_stream_first = false;
    StageBoard::SharedStart start;
    Duration snapshot_patience;
    RetryPolicy& retry;
    const Wakeup& wakeup;
    std::stop_token stop;
  };
  // Where the lane stands.
  struct Place {
    Cursor cursor;
    // The sink has been sent a part of a transaction, and not its end.
    bool is_in_transaction = false;
    // Capture has surveyed the source again since the lane was opened.
    bool is_stale = false;
    // The stream has come to a table of loaded_before_their_changes().
    bool is_held = false;
  };

  explicit CopyQueue(Setup setup);

  // Reads the record again, after someone else has changed it.
  void look_for_jobs();
  // Enters a job for the whole table, unless one is about to start, and saves it. False if the
  // table is gone.
  bool read_table_again(const TableName& table);

  // Call with every batch of the stream, before the sink gets it.
  void observe(const Batch& batch);
  // The offset below which the lane may deliver commits from the stream.
  Lsn stream_limit(const Place& place);
  // The relations whose first change in the stream must wait for the load.
  [[nodiscard]] std::set<Oid> loaded_before_their_changes() const;
  // Sends one batch of rows, if one is ready and its place has come.
  bool send_next(const Place& place, Instant now);
  // Records what has become durable, and says when to call again.
  Instant record_durable(Instant now);
  void still_working();
  // No job begins or goes on after this.
  void wind_down();

  // Has the sink finish the rebuilds that it was started with. Does nothing while a job remains.
  void finish_rebuilds();

  [[nodiscard]] bool is_outbox(TableId table) const;
  [[nodiscard]] bool has_job(TableId table) const {
    return loads_.contains(table) || queue_.contains(table);
  }
  [[nodiscard]] bool is_busy() const { return !loads_.empty() || !queue_.empty(); }
  [[nodiscard]] bool has_loads() const { return !loads_.empty(); }
  [[nodiscard]] bool is_loading() const { return snapshot_ && snapshot_->has_begun(); }
  // A job needs the sink opened again, under the latest survey.
  [[nodiscard]] bool needs_reopening() const { return needs_reopening_; }
  [[nodiscard]] Lsn needs_capture_through() const;
  // See LaneStanding::incomplete_below.
  [[nodiscard]] Lsn incomplete_below() const {
    return incomplete_.empty() ? filled_below_ : Lsn::never();
  }

 private:
  BatchId send(std::unique_ptr<Batch> batch) override;
  [[nodiscard]] BatchId durable_through() const override { return setup_.last_durable(); }
  bool edit(TableId table, const std::string& job_id,
            const std::function<void(CopyRecord&, CopyJob&)>& change) override;
  void save() override { setup_.parts.state.save(); }

  void skip_what_was_loaded(const Table& gone);
  void follow(TableId table, const CopyRecord& record);
  [[nodiscard]] std::map<TableId, CopyJob> next_loads() const;
  [[nodiscard]] bool may_take_snapshot(const Place& place);
  bool send_load(const Place& place, Instant now);
  bool send_chunk(const Place& place);
  // Call while handling a failure to read the running job's rows.
  void give_up_or_rethrow(const StopError& error);
  void end_stream_copy();
  void lose_writes_during_load();
  void report(Instant now);

  Setup setup_;
  const Survey& survey_;
  bool is_log_;
  CopyContext context_;
  std::map<TableName, TableId> ids_;

  std::map<TableId, CopyJob> loads_;
  std::map<TableId, CopyJob> queue_;
  std::set<TableId> incomplete_;
  Lsn filled_below_;
  Position last_mark_;
  std::unique_ptr<SnapshotCopy> snapshot_;
  std::unique_ptr<StreamCopy> stream_copy_;
  bool has_seen_survey_end_ = false;
  bool has_other_rebuilds_ = false;
  bool needs_reopening_ = false;
  bool is_winding_down_ = false;
  Instant next_report_;
  Instant next_log_;
};

}  // namespace tidemark
