// Runs a lane's loads: copy jobs whose rows come from one exact snapshot.
//
// A load that was cut short goes on with the pages that are left, under a new snapshot. The lane
// also gives the sink the stream from the first snapshot's point. For a sink that takes rows by
// key, that ends right:
//
// - A row that has not changed since that point is where it was, so it is in a page that was done,
//   or in one that is read now. A rewrite moves rows, and starts the load over.
// - A row that has changed may have been read in any version, twice, or not at all. But the stream
//   holds its last change, which replaces or deletes whatever the sink has under its key, and any
//   change of key on the way. What is read after that change shows it.
// - That change may leave out a TOAST value, of a row that was never read because the change moved
//   it to a page that was done. So up to the newest snapshot's point such values are read from the
//   source. After that point, the sink has every row.
//
// Without a key the second step fails, and so does a constraint that holds only for rows of one
// moment. Those loads start over.
#pragma once

#include <deque>
#include <map>

#include "copy/copy_context.h"
#include "copy/load_progress.h"
#include "core/duty_cycle.h"
#include "core/retry_policy.h"

namespace tidemark {

class SnapshotCopy {
 public:
  // The request's tables, wakeup and stop are filled in here.
  SnapshotCopy(const CopyContext& context, const std::map<TableId, CopyJob>& jobs,
               const SinkStatus& status, SnapshotRequest request, RetryPolicy& retry);

  // The lane may deliver what commits below this before the load, and nothing else.
  Lsn stream_limit();
  // The snapshot's position in the log. Empty until the source has fixed it.
  std::optional<Lsn> point() { return snapshot_->status().point; }
  // Sends one batch, if one is ready. The first call begins the jobs. Only once there is a point.
  bool send_next(Instant now);
  void still_wanted() { snapshot_->still_wanted(); }
  // Records what has become durable, and says when to call again. If a table changed under the
  // snapshot, throws RetryError once the others are done, so that it cannot starve them.
  Instant record_durable(Instant now);

  [[nodiscard]] bool has_begun() const { return progress_.has_value(); }
  [[nodiscard]] bool is_done() const { return tables_.empty() && !is_unsaved_; }
  [[nodiscard]] JobFigures figures() const;

 private:
  using Piece = Snapshot::Piece;

  struct Copying {
    CopyJob job;
    // See TableStatus::holds_none_of_ours.
    bool holds_none_of_ours = false;
    bool has_started = false;
    // The table's latest rows, held back until it is known whether they are its last.
    std::unique_ptr<Batch> held;
    // A checkpoint that must follow the held rows.
    std::optional<Piece> held_checkpoint;
  };
  struct Checkpoint {
    TableId table;
    BatchId batch;
    Position mark;
    std::string cursor;
    bool is_last;
  };

  void begin(Instant now);
  void start_table(TableId id);
  void take_rows(Piece piece);
  void take_end(Piece piece);
  void release(TableId id, LoadEnd end);
  void send(TableId id, std::unique_ptr<Batch> batch);
  void set_checkpoint(Piece piece);
  void record(const Checkpoint& checkpoint);

  const CopyContext& context_;
  SinkCapabilities can_;
  RetryPolicy& retry_;
  std::map<TableId, Copying> tables_;
  std::unique_ptr<Snapshot> snapshot_;

  Lsn point_;
  Timestamp began_;
  std::optional<LoadProgress> progress_;
  std::size_t unread_tables_;
  // A table that is read to its end, but whose held rows may yet be the last of the whole load.
  std::optional<TableId> ended_last_;
  std::deque<Checkpoint> checkpoints_;
  BatchId last_batch_ = 0;
  std::uint64_t marks_ = 0;
  std::uint64_t rows_ = 0;
  std::uint64_t bytes_ = 0;
  std::size_t chunks_ = 0;
  std::optional<std::string> reason_to_retry_;
  bool is_unsaved_ = false;
  DutyCycle saving_{10};
};

}  // namespace tidemark
