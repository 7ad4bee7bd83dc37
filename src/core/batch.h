#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "core/arena.h"
#include "core/event.h"
#include "core/units.h"

namespace tidemark {

// Batches are numbered from 1 in the order of delivery.
using BatchId = std::uint64_t;

struct BatchLimits {
  std::size_t max_rows = 10'000;
  std::size_t max_bytes = kMiB;
  std::optional<std::size_t> max_transactions;
  Duration linger{};
};

// A run of events that owns everything they point to. Built by one thread, then shared as const.
// A transaction's end is marked by a Commit event; Begin events are added for each sink.
class Batch {
 public:
  void reserve(std::size_t events) { events_.reserve(events); }
  // Events that are added from now on belong to this transaction.
  void enter(const Transaction& transaction) { transactions_.push_back(transaction); }
  // Copies the event's rows. Its `transaction` is ignored.
  void add(const Event& event);
  void add_commit(Lsn end_lsn);
  void add_load_mark(const Table& table, Position mark) {
    add({.op = Op::Loaded, .table = &table, .seq = mark.step, .wal_record = mark.commit_lsn});
  }
  // Keeps another batch alive, so that its events can be added without their rows being copied.
  void borrow(std::shared_ptr<const Batch> lender);
  // Copies a row into memory that lasts as long as the batch.
  Row copy(Row row);
  // Adds an event without copying its rows. It must come from a batch given to borrow(), though its
  // table may have been replaced, and its rows by ones from copy().
  void add_borrowed(const Event& event);
  // Sets the latest transaction's position and time, for rows that were read before their place in
  // the stream was known.
  void place_at(Lsn position, Timestamp time) {
    transactions_.back().commit_lsn = position;
    transactions_.back().time = time;
  }
  template <typename Predicate>
  void remove_if(Predicate predicate) {
    std::erase_if(events_, predicate);
  }
  void set_load_end(LoadEnd end) { events_.back().load_end = end; }

  [[nodiscard]] std::span<const Event> events() const { return events_; }
  [[nodiscard]] const std::unordered_set<std::shared_ptr<const Table>>& tables() const {
    return tables_;
  }
  [[nodiscard]] bool has_defects() const { return has_defects_; }
  [[nodiscard]] bool empty() const { return events_.empty(); }
  [[nodiscard]] std::size_t rows() const { return events_.size() - commits_; }
  [[nodiscard]] std::size_t commits() const { return commits_; }
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] bool full(const BatchLimits& limits) const;
  // The bytes that the batch takes from the memory budget, those of borrowed batches included.
  [[nodiscard]] std::size_t footprint() const;

 private:
  void note(const Event& event);

  Arena arena_;
  std::vector<Event> events_;
  std::deque<Transaction> transactions_;
  std::unordered_set<std::shared_ptr<const Table>> tables_;
  const Table* last_table_ = nullptr;
  std::size_t commits_ = 0;
  bool has_defects_ = false;
  std::vector<std::shared_ptr<const Batch>> lenders_;
  std::size_t lent_footprint_ = 0;
};

}  // namespace tidemark
