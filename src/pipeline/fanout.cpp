#include "pipeline/fanout.h"

#include <algorithm>
#include <utility>

#include "os/log.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstComplaint = 5s;
constexpr Duration kComplaintInterval = 30s;

}  // namespace

Fanout::Fanout(const Config& config, std::vector<Route> routes, const Epoch& epoch,
               CrashPoint crash_point, RetryPolicy& retry)
    : config_{config},
      retry_{retry},
      ledger_{Lsn{}, config.sinks.size(), config.unsafe.ack},
      mailbox_{config.memory_budget},
      next_complaint_{kFirstComplaint} {
  for (std::size_t i = 0; i < config.sinks.size(); ++i) {
    workers_.push_back(std::make_unique<SinkWorker>(
        SinkWorker::Setup{i, &config.sinks[i], std::move(routes[i]), epoch, crash_point},
        mailbox_));
  }
}

void Fanout::submit(BatchId id, std::unique_ptr<Batch> batch) {
  if (batch->commits() == 0)
    unaccepted_middles_.emplace_back(id, batch->events().back().position());
  const std::size_t bytes = batch->footprint();
  mailbox_.spend(bytes);
  const std::shared_ptr<const Batch> shared{batch.release(), [this, bytes](const Batch* done) {
                                              delete done;
                                              mailbox_.refund(bytes);
                                            }};
  for (const auto& worker : workers_) worker->submit(id, shared);
}

void Fanout::collect(Instant now) {
  for (const Receipt& receipt : mailbox_.take()) ledger_.record(receipt);
  watch_for_stall(now);
}

bool Fanout::idle() const { return std::ranges::all_of(workers_, &SinkWorker::idle); }

std::optional<Position> Fanout::durable_position(std::size_t sink) {
  return workers_[sink]->position_through(ledger_.durable_through(sink));
}

bool Fanout::sinks_moved() {
  bool moved =
      std::exchange(moved_through_, ledger_.delivered_through()) < ledger_.delivered_through();
  auto& middles = unaccepted_middles_;
  for (; !middles.empty() && middles.front().first <= ledger_.accepted_through();
       middles.pop_front()) {
    if (const auto position = middles.front().second) retry_.reached(*position);
    moved = true;
  }
  return moved;
}

void Fanout::watch_for_stall(Instant now) {
  const Duration waited = now - last_movement_;
  if (sinks_moved() || ledger_.settled()) {
    if (next_complaint_ > kFirstComplaint) {
      log::info("the sinks are moving again after {}", duration_text(waited));
    }
    last_movement_ = now;
    next_complaint_ = kFirstComplaint;
    return;
  }

  retry_.held_up(last_movement_);
  const std::string& sink = config_.sinks[ledger_.slowest_sink()].name;
  if (waited >= next_complaint_) {
    log::warning("waiting for sink {} for {}; PostgreSQL keeps its WAL meanwhile", sink,
                 duration_text(waited));
    next_complaint_ += kComplaintInterval;
  }
  // A slow sink may go on for as long as it moves.
  if (waited >= config_.retry.give_up_after.value_or(Duration::max())) {
    throw GaveUp{fmt::format("no progress for {}: sink {} is stuck", duration_text(waited), sink)};
  }
}

}  // namespace tidemark
