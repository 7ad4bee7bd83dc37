#include "core/batcher.h"

#include <algorithm>
#include <utility>

#include "core/error.h"

namespace tidemark {
namespace {

// The rest of a committed transaction is already on its way, and a transaction in one piece is
// cheaper for most sinks. So an idle sink waits this long for the commit.
constexpr auto kWaitForCommit = std::chrono::milliseconds{50};

}  // namespace

Batcher::Batcher(BatchLimits limits, Cursor start, Output output)
    : limits_{limits}, output_{std::move(output)}, received_{start}, given_out_{start} {}

void Batcher::begin(Transaction transaction) {
  ensure(!in_transaction_, "transactions do not nest");
  open_ = std::move(transaction);
  in_transaction_ = true;
  open_is_in_batch_ = false;
}

void Batcher::add(const Event& change, Instant now) {
  ensure(in_transaction_, "a change follows a begin");
  const Position position = Position::change(open_.commit_lsn, change.seq);
  if (position <= received_.after) return;
  // Closing before a change, not after it, keeps a commit in the batch of its last change.
  if (batch_->full(limits_)) flush();
  if (batch_->empty()) oldest_event_ = now;
  enter_open_transaction();
  batch_->add(change);
  received_.after = position;
}

void Batcher::commit(Lsn end_lsn) {
  ensure(in_transaction_, "a commit follows a begin");
  in_transaction_ = false;
  const bool has_changes =
      open_is_in_batch_ || (open_.is_source_transaction() && received_.is_inside_transaction() &&
                            received_.after.commit_lsn == open_.commit_lsn);
  if (has_changes) {
    enter_open_transaction();
    batch_->add_commit(end_lsn);
  }
  keepalive(end_lsn);
  if (has_changes && (close_at_commit_ || batch_->full(limits_))) flush();
}

void Batcher::keepalive(Lsn position) {
  if (!in_transaction_ && Cursor::at(position).after >= received_.after)
    received_ = Cursor::at(position);
}

void Batcher::offer(Instant now) {
  const auto due = deadline();
  if (!due || now >= *due) {
    flush();
  } else if (now >= oldest_event_ + limits_.linger) {
    close_at_commit_ = true;
  }
}

std::optional<Instant> Batcher::deadline() const {
  if (batch_->empty()) return std::nullopt;
  return oldest_event_ + limits_.linger + (in_transaction_ ? kWaitForCommit : Duration{});
}

void Batcher::flush() {
  close_at_commit_ = false;
  const bool has_moved = std::exchange(given_out_, received_) != received_;
  if (batch_->empty()) {
    if (has_moved) output_(nullptr, received_);
    return;
  }
  open_is_in_batch_ = false;
  ++batches_;
  output_(std::exchange(batch_, std::make_unique<Batch>()), received_);
}

void Batcher::enter_open_transaction() {
  if (!std::exchange(open_is_in_batch_, true)) batch_->enter(open_);
}

}  // namespace tidemark
