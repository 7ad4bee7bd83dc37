#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "core/batcher.h"
#include "core/ledger.h"
#include "core/retry_policy.h"
#include "config/config.h"
#include "pipeline/mailbox.h"
#include "pipeline/monitor/flow_meter.h"
#include "pipeline/sink_worker.h"

namespace tidemark {

// Hands every batch to every sink, and brings their receipts back to the ledger. Only the mailbox
// may be used by several threads at once.
class Fanout {
 public:
  // What only the pipeline's own stream has.
  struct Oversight {
    Monitor* monitor;
    std::function<void()> require_lease;
    // Raised beyond each commit before a sink gets it.
    Lsn* sent_through;
  };

  // The sinks must be open.
  Fanout(const Config& config, std::vector<SinkLane> lanes, const Epoch& epoch,
         CrashPoint crash_point, RetryPolicy& retry,
         Oversight oversight = {nullptr, [] {}, nullptr});

  // The batch must be the one that the ledger tracked last. Never waits.
  // Any sink that is not in `only` gets an empty one.
  void submit(BatchId id, std::unique_ptr<Batch> batch,
              const std::optional<std::vector<std::size_t>>& only = std::nullopt);
  void send_whole_rows(std::size_t sink, TableId table, bool on) {
    (*workers_[sink]->lane().needs_whole_rows)[table] = on;
  }
  // While some sink hides a replay: the last commit LSN that the replay must cover.
  [[nodiscard]] std::optional<Lsn> replay_horizon() const { return replay_horizon_; }
  // Call between transactions, once everything up to that has been submitted.
  void end_replay();

  // Brings the ledger up to date. Rethrows a sink's failure, logs a long wait, and throws GaveUp
  // when a sink has been stuck for too long.
  void collect(Instant now);

  // For the monitor.
  void note_stream(const Batcher& batcher, Lsn confirmed);
  void note_load(std::optional<LoadFigures> load) const;

  [[nodiscard]] Ledger& ledger() { return ledger_; }
  [[nodiscard]] Mailbox& mailbox() { return mailbox_; }
  [[nodiscard]] bool idle() const;
  // The busiest sink's, since this was last asked.
  Duration take_busy_time();
  [[nodiscard]] bool any_sink(bool SinkCapabilities::* capability) const;
  Reach durable_reach(std::size_t sink);
  // After a failure: gives the healthy sinks a moment to finish what they have, so that it need not
  // be sent again.
  void wind_down();

 private:
  void record_receipts();
  bool sinks_moved();
  void watch_for_stall(Instant now);

  const Config& config_;
  RetryPolicy& retry_;
  Oversight oversight_;
  Ledger ledger_;
  Mailbox mailbox_;
  std::optional<FlowMeter> meter_;
  std::optional<Lsn> replay_horizon_;
  std::vector<std::unique_ptr<SinkWorker>> workers_;

  // Batches from the middle of a transaction or of a hidden replay. A sink may be unable to make
  // one durable yet, so accepting it is the only movement that it can show.
  std::deque<std::pair<BatchId, std::optional<Position>>> unaccepted_middles_;
  BatchId moved_through_ = 0;
  std::vector<std::uint64_t> steps_seen_;
  Instant last_movement_ = Clock::now();
  Duration next_complaint_{};
};

}  // namespace tidemark
