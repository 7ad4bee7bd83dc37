#pragma once

#include <deque>
#include <memory>
#include <span>

#include "core/ledger.h"
#include "engine/monitor/monitor.h"

namespace tidemark {

class SinkWorker;

// Turns one session's batches and receipts into positions, counts and latencies for the monitor.
class FlowMeter {
 public:
  FlowMeter(Monitor& monitor, Mailbox& mailbox, std::size_t sinks);
  FlowMeter(const FlowMeter&) = delete;
  FlowMeter& operator=(const FlowMeter&) = delete;
  ~FlowMeter();

  void count(BatchId id, const Batch& batch);
  // Every transaction that commits below `position` is in a batch up to that one.
  void mark(BatchId id, Lsn position);
  void note_stream(Lsn received, Lsn confirmed);
  // `failing` is false once there has been progress since the last failure.
  void publish(const Ledger& ledger, std::span<const std::unique_ptr<SinkWorker>> workers,
               bool failing);

 private:
  struct Mark {
    BatchId batch = 0;
    Lsn position;
    std::optional<Timestamp> oldest_commit;
    std::uint64_t commits = 0;
  };
  // How far a sink had come when it was last published.
  struct Seen {
    BatchId accepted = 0;
    BatchId durable = 0;
    std::uint64_t steps = 0;
  };

  [[nodiscard]] std::deque<Mark>::const_iterator first_after(BatchId batch) const;
  [[nodiscard]] Lsn position_of(BatchId batch) const {
    return std::prev(first_after(batch))->position;
  }
  // True if a position moved.
  bool publish_sink(std::size_t index, const Ledger& ledger, SinkWorker& worker, Status& status);

  Monitor& monitor_;
  // The first is durable in every sink.
  std::deque<Mark> marks_{Mark{}};
  std::vector<Seen> seen_;
  Lsn received_;
  Lsn confirmed_;
};

}  // namespace tidemark
