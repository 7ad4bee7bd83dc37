// The one place that decides what PostgreSQL may forget.
//
// Invariant: every transaction that ends at or before safe() is durable in every sink. Sinks finish
// batches at their own pace, but a batch leaves the ledger only from the front:
// confirming past an unfinished one would free WAL that a replay still needs.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "core/batch.h"
#include "core/lsn.h"

namespace tidemark {

// What counts as delivered. Accepted loses data, and exists to show that the tests can tell.
enum class AckPolicy : std::uint8_t { Durable, Accepted };

// A sink's word on a batch and all before it.
struct Receipt {
  enum class Kind : std::uint8_t {
    Accepted,  // Taken. A crash may still lose it.
    Durable,   // It survives any crash.
  };

  std::size_t sink = 0;
  Kind kind = Kind::Accepted;
  BatchId batch = 0;
};

class Ledger {
 public:
  Ledger(Lsn confirmed, std::size_t sinks, AckPolicy policy = AckPolicy::Durable);

  // Enters the next batch. `last_commit_end` is the end LSN of the last transaction that ends in
  // it; a batch from a load or from the middle of a transaction has none, and moves nothing.
  BatchId track(std::optional<Lsn> last_commit_end);
  void record(const Receipt& receipt);
  // The caller has no change before `position` that it has not tracked. Ignored unless settled.
  void pass_quiet_wal(Lsn position);

  [[nodiscard]] Lsn safe() const { return safe_; }
  [[nodiscard]] bool settled() const { return in_flight_.empty(); }
  [[nodiscard]] BatchId last_tracked() const { return retired_ + in_flight_.size(); }
  [[nodiscard]] BatchId delivered_through() const { return retired_; }
  [[nodiscard]] BatchId accepted_through() const;
  [[nodiscard]] BatchId accepted_through(std::size_t sink) const { return sinks_[sink].accepted; }
  [[nodiscard]] BatchId durable_through(std::size_t sink) const { return sinks_[sink].durable; }
  // The sink that the oldest batch waits for.
  [[nodiscard]] std::size_t slowest_sink() const;

 private:
  struct SinkProgress {
    BatchId accepted = 0;
    BatchId durable = 0;
  };

  [[nodiscard]] BatchId delivered(const SinkProgress& sink) const;

  AckPolicy policy_;
  Lsn safe_;
  BatchId retired_ = 0;
  std::deque<std::optional<Lsn>> in_flight_;
  std::vector<SinkProgress> sinks_;
};

}  // namespace tidemark
