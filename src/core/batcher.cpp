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

Batcher::Batcher(BatchLimits limits, Ledger& ledger, Output output)
    : limits_{limits}, ledger_{ledger}, output_{std::move(output)}, received_{ledger.safe()} {}

void Batcher::begin(Transaction transaction) {
  ensure(!in_transaction_, "transactions do not nest");
  open_ = std::move(transaction);
  in_transaction_ = true;
  open_has_changes_ = false;
  open_is_in_batch_ = false;
}

void Batcher::add(const Event& change, Instant now) {
  ensure(in_transaction_, "a change follows a begin");
  // Closing before a change, not after it, keeps a commit in the batch of its last change.
  if (batch_->full(limits_)) flush();
  if (batch_->empty()) oldest_event_ = now;
  enter_open_transaction();
  batch_->add(change);
  open_has_changes_ = true;
}

void Batcher::commit(Lsn end_lsn) {
  ensure(in_transaction_, "a commit follows a begin");
  in_transaction_ = false;
  if (open_has_changes_) {
    enter_open_transaction();
    batch_->add_commit(end_lsn);
    last_commit_end_ = end_lsn;
  }
  if (close_at_commit_ || batch_->full(limits_)) flush();
  keepalive(end_lsn);
}

void Batcher::keepalive(Lsn position) {
  if (in_transaction_) return;
  received_ = std::max(received_, position);
  if (all_delivered()) ledger_.pass_quiet_wal(received_);
}

void Batcher::offer(Instant now) {
  const auto due = deadline();
  if (!due) return;
  if (now >= *due) {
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
  if (batch_->empty()) return;
  open_is_in_batch_ = false;
  const BatchId id = ledger_.track(std::exchange(last_commit_end_, std::nullopt));
  output_(id, std::exchange(batch_, std::make_unique<Batch>()));
}

Lsn Batcher::confirmable() {
  keepalive(received_);
  return ledger_.safe();
}

bool Batcher::all_delivered() const {
  return !in_transaction_ && batch_->empty() && ledger_.settled();
}

void Batcher::enter_open_transaction() {
  if (!std::exchange(open_is_in_batch_, true)) batch_->enter(open_);
}

}  // namespace tidemark
