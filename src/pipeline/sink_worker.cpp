#include "pipeline/sink_worker.h"

#include <ranges>

#include "pipeline/open_sinks.h"

namespace tidemark {

SinkWorker::SinkWorker(Setup setup, Mailbox& mailbox)
    : setup_{std::move(setup)},
      sink_{*setup_.config->sink},
      selector_{setup_.route},
      mailbox_{mailbox},
      thread_{[this](const std::stop_token& stop) {
        try {
          blaming_sink(setup_.config->name, [&] { run(stop); });
        } catch (...) {
          mailbox_.fail(std::current_exception());
        }
      }} {}

SinkWorker::~SinkWorker() {
  thread_.request_stop();
  thread_.join();
  // While this object and the mailbox live, since the sink may hold batches and send receipts.
  sink_.close();
}

void SinkWorker::submit(BatchId id, std::shared_ptr<const Batch> batch) {
  ++unaccepted_;
  {
    const std::scoped_lock lock{mutex_};
    queue_.push_back({.id = id, .batch = std::move(batch)});
  }
  arrived_.notify_one();
}

std::optional<Position> SinkWorker::position_through(BatchId batch) {
  const std::scoped_lock lock{mutex_};
  while (positions_.size() > 1 && positions_[1].first <= batch) positions_.pop_front();
  if (positions_.empty() || positions_.front().first > batch) return std::nullopt;
  return positions_.front().second;
}

void SinkWorker::durable_through(BatchId batch) {
  mailbox_.post({setup_.index, Receipt::Kind::DurableThrough, batch});
}

void SinkWorker::durable(BatchId batch) {
  mailbox_.post({setup_.index, Receipt::Kind::Durable, batch});
}

void SinkWorker::run(const std::stop_token& stop) {
  sink_.start({.epoch = setup_.epoch, .receipts = this, .stop = stop});
  while (!stop.stop_requested()) {
    const Instant again = sink_.advance().value_or(Clock::now() + std::chrono::hours{1});
    std::unique_lock lock{mutex_};
    if (!arrived_.wait_until(lock, stop, again, [this] { return !queue_.empty(); })) continue;
    Delivery delivery = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    deliver(std::move(delivery));
  }
}

void SinkWorker::deliver(Delivery delivery) {
  using Step = CrashPoint::Step;
  delivery.events = selector_.select(*delivery.batch);
  const BatchId id = delivery.id;
  const bool loads = !delivery.events.empty() && delivery.events.back().op == Op::Read;
  const bool streams = !delivery.events.empty() && !delivery.events.back().transaction->is_load;
  if (streams) {
    note_position(delivery);
    setup_.crash_point.pass(Step::BeforeSend, stream_batches_sent_);
  }
  sink_.write(std::move(delivery));
  if (loads) setup_.crash_point.pass(Step::DuringSnapshot, ++load_batches_sent_);
  if (streams) setup_.crash_point.pass(Step::AfterSend, ++stream_batches_sent_);
  --unaccepted_;
  mailbox_.post({setup_.index, Receipt::Kind::Accepted, id});
}

// A sink need not store begins and commits, so only a change proves anything.
void SinkWorker::note_position(const Delivery& delivery) {
  if (!sink_.capabilities().stores_position) return;
  for (const Event& event : std::views::reverse(delivery.events)) {
    if (event.op == Op::Begin || event.op == Op::Commit) continue;
    const std::scoped_lock lock{mutex_};
    if (const auto position = event.position()) positions_.emplace_back(delivery.id, *position);
    return;
  }
}

}  // namespace tidemark
