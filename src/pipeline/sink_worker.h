#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/selector.h"
#include "config/config.h"
#include "transform/crash_point.h"
#include "transform/dead_letters.h"
#include "pipeline/mailbox.h"
#include "pipeline/sink_lane.h"

namespace tidemark {

class DocumentRefresher;
class Rewriter;

// How far into the stream a sink has been fed.
struct Reach {
  std::optional<Position> last_event;
  // A sink need not store begins and commits, so only this one can be asked of it later.
  std::optional<Position> last_change;
};

// The thread that feeds one open sink. Destroying it abandons whatever is queued.
class SinkWorker final : private Receipts {
 public:
  struct Setup {
    std::size_t index = 0;
    SinkLane lane;
    Epoch epoch;
    CrashPoint crash_point;
    std::function<void()> require_lease;
  };

  SinkWorker(const Config& config, Setup setup, Mailbox& mailbox);
  SinkWorker(const SinkWorker&) = delete;
  SinkWorker& operator=(const SinkWorker&) = delete;
  ~SinkWorker();

  [[nodiscard]] const SinkLane& lane() const { return setup_.lane; }
  // The worker fills in the events.
  void submit(Delivery delivery);
  // It has accepted everything.
  [[nodiscard]] bool idle() const { return unaccepted_ == 0; }
  [[nodiscard]] bool failed() const { return failed_; }
  // How often the sink has said that it is still working.
  [[nodiscard]] std::uint64_t steps() const { return steps_; }
  // Spent on deliveries since this was last asked.
  Duration take_busy_time() { return Duration{busy_ticks_.exchange(0)}; }
  // Since this was last asked, with the reason for the latest.
  std::pair<std::uint64_t, std::string> take_retries();
  // Has a sink that shows late show what it holds durably, which reaches that position.
  void show(Lsn durable);
  [[nodiscard]] Lsn shown() const { return shown_; }
  // In batches up to that one. Later calls must not go back.
  Reach reach_through(BatchId batch);

 private:
  void durable_through(BatchId batch) override;

  void still_working() override { steps_.fetch_add(1, std::memory_order_relaxed); }
  void holding(std::size_t bytes) override;
  void retrying(std::string_view why) override;

  void run(const std::stop_token& stop);
  void show_if_due();
  void deliver(Delivery delivery, Rewriter& rewriter);
  void deliver_chunk(const Delivery& chunk, DocumentRefresher& documents, Rewriter& rewriter);
  void deliver_refreshed(BatchId next, std::shared_ptr<const Batch> batch,
                         std::span<const Event> events, Rewriter& rewriter);
  void deliver_between(Delivery delivery);
  void note_reach(BatchId batch, std::span<const Event> events);

  const Config& config_;
  Setup setup_;
  Sink& sink_;
  Selector selector_;
  Mailbox& mailbox_;
  DeadLetters dead_letters_;
  Lsn horizon_;
  std::size_t held_bytes_ = 0;
  std::uint64_t load_batches_sent_ = 0;
  std::uint64_t stream_batches_sent_ = 0;
  std::atomic<std::size_t> unaccepted_ = 0;
  std::atomic<bool> failed_ = false;
  std::atomic<std::uint64_t> steps_ = 0;
  std::atomic<Lsn> shown_;
  std::atomic<Duration::rep> busy_ticks_ = 0;
  Instant next_show_;

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<Delivery> queue_;
  Lsn to_show_;
  std::pair<std::uint64_t, std::string> retries_;
  std::deque<std::pair<BatchId, Reach>> reaches_{{BatchId{0}, Reach{}}};
  std::jthread thread_;
};

}  // namespace tidemark
