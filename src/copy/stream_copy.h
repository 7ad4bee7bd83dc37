#pragma once

#include <deque>

#include "copy/chunk_order.h"
#include "copy/chunk_scan.h"
#include "core/cursor.h"
#include "core/duty_cycle.h"

namespace tidemark {

// Runs one copy job whose chunks go between the stream's transactions, as ChunkOrder explains.
//
// A chunk is a delivery like any other, so when it is durable, so is the stream before it. Only
// then does the job's cursor move, together with a note that this part of the stream must not be
// replayed over the chunk.
class StreamCopy {
 public:
  struct Setup {
    TableId table = 0;
    CopyJob job;
    // The sink's last load mark. The job's marks must be above it.
    Position last_mark;
    // Bytes for remembering the keys that change while a chunk is on its way.
    std::size_t touch_memory = 0;
  };

  StreamCopy(const CopyContext& context, Setup setup);

  // Call with every batch of the stream, before the sink gets it.
  void observe(const Batch& batch) { order_.observe(batch); }
  // The error that ended the table scan. Null if there is none.
  std::exception_ptr failure() { return scan_->status().failure; }
  // A chunk has been read, so the lane should stop at the end of its transaction.
  bool has_chunk();
  // Sends the chunk that has been read, if the lane has passed every commit that its snapshot
  // shows.
  bool send_chunk(Cursor lane);
  void record_durable(Instant now);
  // Saves the cursor now, if it has moved.
  void save();

  [[nodiscard]] bool is_done() const { return is_done_; }
  [[nodiscard]] TableId table() const { return setup_.table; }
  // The job's progress as of the last chunk sent.
  [[nodiscard]] const CopyJob& job() const { return setup_.job; }
  [[nodiscard]] Position last_mark() const { return setup_.last_mark; }
  JobFigures figures();

 private:
  struct Sent {
    BatchId batch;
    Lsn at;
    Position mark;
    CopyJob progress;
    bool has_spared_rows;
  };

  [[nodiscard]] ChunkOrder new_order() const;
  void read_again();
  bool has_passed(const Chunk& chunk, Lsn at);
  void record(const Sent& chunk);

  const CopyContext& context_;
  Setup setup_;
  const SurveyedTable& table_;
  ChunkOrder order_;
  PendingKeys keys_;
  std::unique_ptr<ChunkScan> scan_;
  std::optional<Chunk> held_;
  std::deque<Sent> sent_;
  // The lane has passed every commit below this, whatever its own cursor says.
  Lsn passed_bound_;
  bool is_unsaved_ = false;
  bool is_done_ = false;
  // The stream waits for a save, and every confirmation saves the cursor too.
  DutyCycle saving_{100, std::chrono::milliseconds{500}};
};

}  // namespace tidemark
