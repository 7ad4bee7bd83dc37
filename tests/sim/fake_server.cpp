#include "sim/fake_server.h"

#include <algorithm>

namespace tidemark::sim {

void Change::apply_to(Rows& rows) const {
  if (op == Op::Truncate) {
    rows.clear();
  } else if (op == Op::Delete) {
    rows.erase(key);
  } else {
    rows[key] = value;
  }
}

void FakeServer::commit_something(Random& random) {
  // With no gap, the commit record starts exactly where a keepalive or a snapshot may point.
  if (random.one_in(2)) write_unpublished_wal(random);
  Committed transaction{wal_end_, Lsn{wal_end_.offset() + 8}};
  wal_end_ = transaction.end_lsn;
  for (auto count = random.below(random.one_in(8) ? 25 : 4); count > 0; --count) {
    Change change{Op::Insert, random.below(kTables), static_cast<int>(random.below(12)),
                  next_value_++};
    if (random.one_in(60)) {
      change.op = Op::Truncate;
    } else if (tables_[change.table].contains(change.key)) {
      change.op = random.one_in(3) ? Op::Delete : Op::Update;
    }
    change.apply_to(tables_[change.table]);
    transaction.changes.push_back(change);
  }
  history_.push_back(std::move(transaction));
}

void FakeServer::write_unpublished_wal(Random& random) {
  wal_end_ = Lsn{wal_end_.offset() + (8 * random.between(1, 20))};
}

void FakeServer::create_slot() {
  slot_ = {.confirmed = wal_end_};
  checkpoint();
}

void FakeServer::invalidate_slot() {
  if (slot_) slot_->invalidated = true;
}

void FakeServer::confirm(Lsn position) {
  if (slot_) slot_->confirmed = std::max(slot_->confirmed, position);
}

void FakeServer::checkpoint() {
  if (slot_) checkpointed_ = slot_->confirmed;
}

void FakeServer::restart() {
  if (slot_) slot_->confirmed = checkpointed_;
}

void FakeServer::start_replication() {
  const Lsn start = slot_.value_or(postgres::Slot{}).confirmed;
  next_transaction_ = static_cast<std::size_t>(
      std::ranges::lower_bound(history_, start, {}, &Committed::commit_lsn) - history_.begin());
  next_part_ = 0;
  announced_ = {start};
}

FakeServer::Frame FakeServer::next_frame(Random& random) {
  const bool caught_up = next_transaction_ == history_.size();
  if (caught_up || random.one_in(10)) {
    // The promise is not to act on a keepalive inside a transaction, so tempt it with a high one.
    const Lsn position =
        caught_up || next_part_ > 0 ? wal_end_ : history_[next_transaction_].commit_lsn;
    if (next_part_ == 0) announced_.insert(position);
    return {.position = position};
  }
  const Committed& transaction = history_[next_transaction_];
  const std::size_t part = next_part_++;
  if (part == 0) return {Frame::Kind::Begin, &transaction};
  if (part <= transaction.changes.size()) return {Frame::Kind::Change, &transaction, part - 1};
  next_part_ = 0;
  ++next_transaction_;
  announced_.insert(transaction.end_lsn);
  return {Frame::Kind::Commit, &transaction};
}

}  // namespace tidemark::sim
