#include "sim/fake_sink.h"

#include "core/numbers.h"

namespace tidemark::sim {
namespace {

int number_in(Row row, std::size_t column) {
  return column < row.size() ? parse_integer<int>(row[column].text()).value_or(0) : 0;
}

}  // namespace

SinkStatus FakeSink::status() const {
  SinkStatus status{.incarnation = std::to_string(incarnation_)};
  if (stores_position_) {
    using Contents = SinkStatus::Contents;
    status.contents = durable_.empty() ? Contents::Empty : Contents::NotEmpty;
    status.epoch = epoch_;
    status.position = position_;
  }
  return status;
}

void FakeSink::start(const Epoch& epoch, Route route) {
  if (epoch.number < epoch_number_) throw BrokenPromise{"the epoch went down"};
  if (epoch_ != epoch) position_.reset();
  epoch_ = epoch;
  epoch_number_ = epoch.number;
  selector_.emplace(std::move(route));
}

void FakeSink::enqueue(BatchId id, std::shared_ptr<const Batch> batch) {
  queue_.emplace_back(id, std::move(batch));
}

std::optional<Receipt> FakeSink::accept() {
  if (queue_.empty() || !selector_) return std::nullopt;
  Pending& pending = pending_.emplace_back(Pending{queue_.front().first});
  for (const Event& event : selector_->select(*queue_.front().second)) {
    if (event.table == nullptr) continue;
    const auto position = event.position();
    pending.writes.push_back(
        {{epoch_number_, position.value_or(Position{event.transaction->commit_lsn}),
          position ? 0 : ++load_rows_},
         {event.op, event.table->id, number_in(event.new_row, 0), number_in(event.new_row, 1)}});
  }
  queue_.pop_front();
  return Receipt{index_, Receipt::Kind::Accepted, pending.id};
}

std::optional<Receipt> FakeSink::make_durable(Random& random) {
  if (pending_.empty()) return std::nullopt;
  const auto chosen = pending_.begin() + static_cast<std::ptrdiff_t>(random.below(pending_.size()));
  for (auto batch = pending_.begin(); batch <= chosen; ++batch) {
    for (const Write& write : batch->writes) persist(write);
  }
  const Receipt receipt{index_, Receipt::Kind::Durable, chosen->id};
  pending_.erase(pending_.begin(), chosen + 1);
  return receipt;
}

void FakeSink::crash(Random& random) {
  bool keeping = random.one_in(2);
  for (const Pending& batch : pending_) {
    for (const Write& write : batch.writes) {
      keeping = stores_position_ ? keeping && !random.one_in(6) : random.one_in(3);
      if (keeping) persist(write);
    }
  }
  pending_.clear();
  queue_.clear();
}

void FakeSink::lose_everything() {
  ++incarnation_;
  epoch_.reset();
  position_.reset();
  durable_.clear();
}

void FakeSink::lose_latest_change() {
  if (!position_ || durable_.rbegin()->first != Version{epoch_number_, *position_}) return;
  durable_.erase(std::prev(durable_.end()));
  position_.reset();
  for (const auto& [version, change] : durable_) {
    if (version.epoch == epoch_number_ && version.load_row == 0) position_ = version.position;
  }
}

bool FakeSink::holds(Position position) const {
  return durable_.contains({epoch_number_, position});
}

Rows FakeSink::rows(TableId table) const {
  Rows rows;
  for (const auto& [version, change] : durable_) {
    if (change.table == table) change.apply_to(rows);
  }
  return rows;
}

void FakeSink::persist(const Write& write) {
  if (stores_position_ && write.version.load_row == 0) {
    if (write.version.position <= position_) {
      throw BrokenPromise{"a sink that stores positions got a change twice or out of order"};
    }
    position_ = write.version.position;
  }
  durable_[write.version] = write.change;
}

}  // namespace tidemark::sim
