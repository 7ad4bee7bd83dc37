#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/selector.h"
#include "pipeline/config.h"
#include "pipeline/crash_point.h"
#include "pipeline/mailbox.h"

namespace tidemark {

// The thread that feeds one open sink. Destroying it abandons whatever is queued.
class SinkWorker final : private Receipts {
 public:
  struct Setup {
    std::size_t index = 0;
    const SinkConfig* config = nullptr;
    Route route;
    Epoch epoch;
    CrashPoint crash_point;
  };

  SinkWorker(Setup setup, Mailbox& mailbox);
  SinkWorker(const SinkWorker&) = delete;
  SinkWorker& operator=(const SinkWorker&) = delete;
  ~SinkWorker();

  void submit(BatchId id, std::shared_ptr<const Batch> batch);
  // It has accepted everything.
  [[nodiscard]] bool idle() const { return unaccepted_ == 0; }
  // The last change that the sink was given in batches up to that one, if it stores positions.
  std::optional<Position> position_through(BatchId batch);

 private:
  void durable_through(BatchId batch) override;
  void durable(BatchId batch) override;

  void run(const std::stop_token& stop);
  void deliver(Delivery delivery);
  void note_position(const Delivery& delivery);

  Setup setup_;
  Sink& sink_;
  Selector selector_;
  Mailbox& mailbox_;
  std::uint64_t load_batches_sent_ = 0;
  std::uint64_t stream_batches_sent_ = 0;
  std::atomic<std::size_t> unaccepted_ = 0;

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<Delivery> queue_;
  std::deque<std::pair<BatchId, Position>> positions_;
  std::jthread thread_;
};

}  // namespace tidemark
