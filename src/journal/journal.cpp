#include "journal/journal.h"

#include <algorithm>
#include <utility>

#include "os/log.h"

namespace tidemark {
namespace {

// Adds entries up, for as long as they would make one batch.
class Portion {
 public:
  explicit Portion(const BatchLimits& limits) : limits_{limits} {}

  bool takes(const JournalEntry& entry) {
    const bool is_first = std::exchange(is_first_, false);
    rows_ += entry.batch->rows();
    bytes_ += entry.batch->footprint();
    commits_ += entry.batch->commits();
    return is_first || (rows_ <= limits_.max_rows && bytes_ <= limits_.max_bytes &&
                        commits_ <= limits_.max_transactions.value_or(commits_));
  }

 private:
  const BatchLimits& limits_;
  bool is_first_ = true;
  std::size_t rows_ = 0;
  std::size_t bytes_ = 0;
  std::size_t commits_ = 0;
};

Position end_of(const JournalEntry& entry) { return entry.through.after; }

}  // namespace

Journal::Reader::Reader(std::shared_ptr<Journal> journal, const Wakeup& wakeup)
    : journal_{std::move(journal)}, wakeup_{wakeup} {
  const std::scoped_lock lock{journal_->mutex_};
  journal_->readers_.insert(&wakeup_);
}

Journal::Reader::~Reader() {
  const std::scoped_lock lock{journal_->mutex_};
  journal_->readers_.erase(journal_->readers_.find(&wakeup_));
}

Journal::Reader::Result Journal::Reader::read_after(Position after, const BatchLimits& limits) {
  if (auto result = read_tail(after, limits)) {
    disk_.reset();
    spare_.reset();
    return std::move(*result);
  }
  if (!disk_) disk_ = journal_->segments_.reader();
  Result result;
  try {
    for (Portion portion{limits};; after = end_of(result.entries.back())) {
      if (!spare_ || after < spare_->from.after || after >= end_of(*spare_))
        spare_ = disk_->read_after(after);
      if (!spare_ || !portion.takes(*spare_)) return result;
      result.entries.push_back(*std::exchange(spare_, std::nullopt));
    }
  } catch (const JournalDamaged& damage) {
    log::warn_once(damage.cause(), "none is needed if the source still has those changes");
    return result;
  }
}

std::optional<Journal::Reader::Result> Journal::Reader::read_tail(Position after,
                                                                  const BatchLimits& limits) {
  const std::scoped_lock lock{journal_->mutex_};
  if (!journal_->end_) return Result{.end = Cursor{}};
  if (after < journal_->tail_begin().after) return std::nullopt;
  const auto& tail = journal_->tail_;
  Result result;
  Portion portion{limits};
  for (auto entry = std::ranges::upper_bound(tail, after, {}, end_of);
       entry != tail.end() && portion.takes(*entry); ++entry)
    result.entries.push_back(*entry);
  if (result.entries.empty()) result.end = journal_->end_;
  return result;
}

std::optional<Cursor> Journal::end() const {
  const std::scoped_lock lock{mutex_};
  return end_;
}

Position Journal::last_event() const {
  const std::scoped_lock lock{mutex_};
  return last_event_;
}

bool Journal::holds_after(Position position) const {
  const auto run = segments_.run();
  const std::scoped_lock lock{mutex_};
  const Position begin = tail_begin().after;
  return end_ &&
         (position >= begin || (run && run->from.after <= position && run->through.after >= begin));
}

void Journal::wake_readers() const {
  const std::scoped_lock lock{mutex_};
  for (const Wakeup* const reader : readers_) reader->notify();
}

void Journal::restart_at(Cursor cursor) {
  {
    const std::scoped_lock lock{mutex_};
    tail_.clear();
    tail_bytes_ = 0;
    end_ = entries_end_ = cursor;
    last_event_ = {};
  }
  wake_readers();
}

void Journal::append(std::unique_ptr<Batch> batch, Cursor through, Timestamp captured) {
  {
    const std::scoped_lock lock{mutex_};
    end_ = through;
    if (batch) {
      last_event_ = through.after;
      push({entries_end_, through, captured, std::move(batch)});
    }
  }
  wake_readers();
}

void Journal::push(JournalEntry entry) {
  entries_end_ = entry.through;
  tail_bytes_ += entry.batch->footprint();
  tail_.push_back(std::move(entry));
}

bool Journal::is_on_disk(const JournalEntry& entry) const {
  const auto run = segments_.run();
  return run && run->from.after <= entry.from.after && entry.through.after <= run->through.after;
}

void Journal::drop_oldest() {
  // Freed outside the lock.
  const std::shared_ptr<const Batch> batch = tail_.front().batch;
  const std::scoped_lock lock{mutex_};
  tail_bytes_ -= batch->footprint();
  tail_.pop_front();
}

bool Journal::write_out(const JournalEntry& entry) {
  if (is_on_disk(entry)) return true;
  const auto run = segments_.run();
  return (!run || run->through == entry.from) && segments_.append(entry);
}

bool Journal::write_out_all(Timestamp now) {
  {
    const std::scoped_lock lock{mutex_};
    if (end_ && end_->after > entries_end_.after)
      push({entries_end_, *end_, now, std::make_shared<Batch>()});
  }
  const auto run = segments_.run();
  const bool joins = run && run->from.after <= tail_begin().after;
  return std::all_of(
      joins ? std::ranges::upper_bound(tail_, run->through.after, {}, end_of) : tail_.begin(),
      tail_.end(), [this](const JournalEntry& entry) { return write_out(entry); });
}

}  // namespace tidemark
