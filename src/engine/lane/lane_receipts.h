#pragma once

#include <atomic>
#include <deque>

#include "engine/parts.h"
#include "sinks/sink.h"

namespace tidemark {

// Turns one open sink's acknowledgements into its lane's standing in the ledger.
//
// A delivery is known by the cursor that it reaches. The durable cursor moves only past deliveries
// that are all durable, since a replay must start before the first that is not.
class LaneReceipts final : public Receipts {
 public:
  struct Setup {
    Parts& parts;
    std::string name;
    std::shared_ptr<Ledger> ledger;
    Cursor start;
    AckPolicy ack = AckPolicy::Durable;
    // Bytes that unreleased batches and the sink's own buffers may take before backpressure starts.
    std::size_t memory = 0;
    std::shared_ptr<const Wakeup> wakeup;
    RetryPolicy& retry;
    // Called before anything counts as durable.
    std::function<void()> sync_rejects;
    // Called while the sink is busy, and getting somewhere.
    std::function<void()> on_work;
  };

  explicit LaneReceipts(Setup setup);

  // The batch that the sink gets, whose release gives the lane's memory back.
  Delivery track(std::shared_ptr<const Batch> batch, Cursor through, bool is_load);
  // Records the position that the sink will store with the latest delivery.
  void note_stored(Position position) { pending_.back().stored = position; }
  void accepted(BatchId id, Duration took);
  // Advances the cursors over a stretch of log that held nothing to deliver.
  void pass_quiet(Cursor through);

  [[nodiscard]] bool has_room() const {
    return share_->used + (is_amid_a_whole() ? 0 : pending_.size() * sizeof(Pending)) <
           share_->limit;
  }
  [[nodiscard]] bool is_all_durable() const { return pending_.empty(); }
  [[nodiscard]] BatchId last_durable() const { return last_durable_; }
  [[nodiscard]] Cursor durable() const { return durable_; }
  // Whether the sink has moved since this was last asked.
  bool take_progress() { return std::exchange(has_progress_, false); }

  void durable_through(BatchId batch) override;
  void still_working() override;
  void holding(std::size_t bytes) override;
  void retrying(std::string_view why, const Event* refused) override;

 private:
  // One delivery, or several in a row.
  struct Pending {
    BatchId last = 0;
    Cursor through;
    bool is_load = false;
    std::optional<Position> stored;
    std::optional<Timestamp> oldest_commit;
    std::uint64_t commits = 0;
  };
  // A sink may let a batch go from any thread.
  struct MemoryShare {
    std::size_t limit = 0;
    std::shared_ptr<const Wakeup> wakeup;
    std::atomic<std::size_t> used = 0;
  };

  // A sink may make nothing durable before a transaction or a load ends, however many deliveries
  // that takes.
  [[nodiscard]] bool is_amid_a_whole() const {
    return !pending_.empty() &&
           (pending_.back().is_load || pending_.back().through.is_inside_transaction());
  }
  void publish(bool has_moved, const std::function<void(LaneStanding&)>& also = nullptr);

  Setup setup_;
  std::shared_ptr<MemoryShare> share_;
  std::size_t held_bytes_ = 0;
  std::deque<Pending> pending_;
  BatchId last_id_ = 0;
  BatchId last_durable_ = 0;
  Cursor accepted_;
  Cursor durable_;
  bool has_progress_ = false;
  bool may_have_trouble_ = true;
  Instant next_sign_of_work_;
  Instant next_trouble_save_;
};

}  // namespace tidemark
