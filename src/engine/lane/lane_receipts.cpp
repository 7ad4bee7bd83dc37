#include "engine/lane/lane_receipts.h"

#include "core/text.h"
#include "engine/lane/lane_rejects.h"

namespace tidemark {

LaneReceipts::LaneReceipts(Setup setup)
    : setup_{std::move(setup)},
      share_{std::make_shared<MemoryShare>(setup_.memory, setup_.wakeup)},
      accepted_{setup_.start},
      durable_{setup_.start} {
  publish(false);
}

Delivery LaneReceipts::track(std::shared_ptr<const Batch> batch, Cursor through, bool is_load) {
  const bool joins_last =
      is_amid_a_whole() && pending_.size() > share_->limit / 4 / sizeof(Pending);
  Pending& pending = joins_last ? pending_.back() : pending_.emplace_back(Pending{.is_load = true});
  pending.last = ++last_id_;
  pending.through = through;
  pending.is_load = pending.is_load && is_load;
  pending.commits += batch->commits();
  if (!pending.oldest_commit && !batch->empty() && !batch->events().front().transaction->was_read())
    pending.oldest_commit = batch->events().front().transaction->time;
  if (pending_.size() == 1) publish(false);

  const std::size_t bytes = batch->footprint();
  share_->used += bytes;
  const Batch* const lent = batch.get();
  return {.id = last_id_,
          .batch = {lent, [batch = std::move(batch), share = share_, bytes](const Batch*) mutable {
                      batch.reset();
                      if (share->used.fetch_sub(bytes) >= share->limit) share->wakeup->notify();
                    }}};
}

// Inside a transaction or a load, taking more of it is all the movement that some sinks can show.
void LaneReceipts::accepted(BatchId id, Duration took) {
  const bool is_pending = id > last_durable();
  const bool is_part = is_pending && is_amid_a_whole();
  if (is_pending) accepted_ = pending_.back().through;
  if (is_part && !pending_.back().is_load) setup_.retry.reached(accepted_.after);
  publish(is_part, [&](LaneStanding& lane) {
    lane.busy_time += took;
    if (lane.hides_replay && is_pending) lane.waiting_since = setup_.parts.runner.now();
  });
  if (setup_.ack == AckPolicy::Accepted) durable_through(id);
}

void LaneReceipts::pass_quiet(Cursor through) {
  if (through == accepted_) return;
  accepted_ = through;
  (pending_.empty() ? durable_ : pending_.back().through) = through;
  publish(false);
  setup_.parts.monitor.announce();
}

void LaneReceipts::durable_through(BatchId batch) {
  ensure(batch <= last_id_, "a sink reports only on batches that it was given");
  setup_.sync_rejects();
  if (batch <= last_durable()) return;
  std::optional<Position> stored;
  std::uint64_t streamed = 0;
  last_durable_ = batch;
  for (; !pending_.empty() && pending_.front().last <= batch; pending_.pop_front()) {
    const Pending& done = pending_.front();
    durable_ = done.through;
    stored = std::max(stored, done.stored);
    streamed += done.is_load ? 0 : 1;
    if (done.oldest_commit)
      setup_.parts.monitor.note_latency(setup_.name, *done.oldest_commit, done.commits);
  }
  accepted_ = std::max(accepted_, durable_);
  if (std::exchange(may_have_trouble_, false)) {
    setup_.parts.state.edit_lane(setup_.name, [](LaneRecord& lane) { lane.trouble.reset(); });
    setup_.parts.monitor.with_sink(setup_.name, [](SinkFigures& sink) { sink.trouble.clear(); });
  }
  has_progress_ = has_progress_ || streamed > 0;
  publish(true, [&](LaneStanding& lane) {
    lane.stored_position = std::max(lane.stored_position, stored);
    lane.durable_batches += streamed;
  });
}

void LaneReceipts::still_working() {
  const Instant now = setup_.parts.runner.now();
  if (now < next_sign_of_work_) return;
  next_sign_of_work_ = now + std::chrono::milliseconds{50};
  setup_.on_work();
  publish(true);
}

void LaneReceipts::holding(std::size_t bytes) {
  share_->used += bytes;
  share_->used -= std::exchange(held_bytes_, bytes);
}

// The trouble goes into the state, so that `status` can tell of it after any stop.
void LaneReceipts::retrying(std::string_view why, const Event* refused) {
  const LaneTrouble trouble{as_utf8(why), "", refused != nullptr ? row_id_of(*refused) : ""};
  setup_.parts.state.edit_lane(setup_.name, [&](LaneRecord& lane) { lane.trouble = trouble; });
  may_have_trouble_ = true;
  if (const Instant now = setup_.parts.runner.now(); now >= next_trouble_save_) {
    next_trouble_save_ = now + std::chrono::seconds{5};
    setup_.parts.state.save();
  }
  setup_.parts.monitor.with_sink(setup_.name, [&](SinkFigures& sink) {
    ++sink.retries;
    sink.trouble = why;
    sink.trouble_at = setup_.parts.runner.now();
  });
}

void LaneReceipts::publish(bool has_moved, const std::function<void(LaneStanding&)>& also) {
  const Instant now = setup_.parts.runner.now();
  setup_.ledger->update(setup_.name, [&](LaneStanding& lane) {
    // A lane that has been let go stays so until it has planned again.
    if (!lane.durable) return;
    lane.durable = durable_;
    lane.accepted = accepted_;
    if (has_moved) lane.moved_at = now;
    if (has_moved || (pending_.empty() && !lane.has_failed)) lane.waiting_since.reset();
    if (!pending_.empty()) lane.waiting_since = earlier(lane.waiting_since, now);
    lane.oldest_pending = pending_.empty() ? std::nullopt : pending_.front().oldest_commit;
    if (also) also(lane);
  });
}

}  // namespace tidemark
