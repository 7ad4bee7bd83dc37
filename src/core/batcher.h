#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/batch.h"
#include "core/cursor.h"

namespace tidemark {

// Cuts the stream of committed transactions into batches.
//
// A batch closes when it is full, or when it is offered because a lane has nothing to do. So load
// makes large batches and quiet makes low latency, with no timer to tune.
class Batcher {
 public:
  // The batch is null for a stretch of log that held nothing.
  using Output = std::function<void(std::unique_ptr<Batch>, Cursor through)>;

  // Events that lie behind `start` are dropped, so a source may repeat them.
  Batcher(BatchLimits limits, Cursor start, Output output);

  void begin(Transaction transaction);
  // Call only between begin() and the first change.
  void set_origin(std::string_view origin, Lsn origin_lsn) {
    open_.origin = origin;
    open_.origin_lsn = origin_lsn;
  }
  void add(const Event& change, Instant now);
  void commit(Lsn end_lsn);
  // The server has sent every transaction that commits before `position`.
  void keepalive(Lsn position);

  // Call when a lane is idle and no more input is at hand.
  void offer(Instant now);
  // When offer() will next close the batch, if it holds anything.
  [[nodiscard]] std::optional<Instant> deadline() const;
  // Closes the batch, and passes all that has been received to the output.
  void flush();

  // Every transaction that commits before this has been received.
  [[nodiscard]] Lsn received() const { return received_.boundary; }
  [[nodiscard]] bool in_transaction() const { return in_transaction_; }
  [[nodiscard]] bool holds_events() const { return !batch_->empty(); }
  // The number of batches passed to the output so far.
  [[nodiscard]] std::uint64_t batches() const { return batches_; }

 private:
  void enter_open_transaction();

  BatchLimits limits_;
  Output output_;
  Cursor received_;
  Cursor given_out_;
  std::uint64_t batches_ = 0;

  std::unique_ptr<Batch> batch_ = std::make_unique<Batch>();
  Instant oldest_event_;
  bool close_at_commit_ = false;

  Transaction open_;
  bool in_transaction_ = false;
  bool open_is_in_batch_ = false;
};

}  // namespace tidemark
