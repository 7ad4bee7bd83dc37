#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/batch.h"

namespace tidemark {

// A set of Ops, as a bit mask.
class OpSet {
 public:
  static OpSet all() { return OpSet{~0U}; }
  OpSet(std::initializer_list<Op> ops) {
    for (const Op op : ops) add(op);
  }

  void add(Op op) { bits_ |= 1U << static_cast<unsigned>(op); }
  void remove(Op op) { bits_ &= ~(1U << static_cast<unsigned>(op)); }
  void intersect(OpSet other) { bits_ &= other.bits_; }
  [[nodiscard]] bool has_all(OpSet other) const { return (bits_ & other.bits_) == other.bits_; }
  [[nodiscard]] bool has(Op op) const { return (bits_ >> static_cast<unsigned>(op) & 1U) != 0; }

 private:
  explicit OpSet(unsigned bits) : bits_{bits} {}

  unsigned bits_ = 0;
};

// What one sink gets of one table.
struct TableRoute {
  bool streamed = false;
  // The sink's rows already show every transaction that commits below this.
  Lsn skip_below;
  OpSet operations = OpSet::all();
  // The sink may lack an unchanged TOAST value that an update leaves out, so below this the value
  // is read from the source.
  Lsn fill_below;
  // The sink gets none of the table's changes, but does get their begins and commits, which move
  // its position.
  bool moves_position = false;
  // The sink may hold rows that were sent under other shape rules.
  bool had_other_rules = false;
};

// What one sink gets of the stream.
struct Route {
  // By table id.
  std::vector<TableRoute> tables;
  bool messages = false;
  // The last event that the sink already holds.
  std::optional<Position> held;
  // If set, decides by prefix which messages the sink gets, and `messages` is ignored.
  std::function<bool(std::string_view prefix)> wants_message;
};

// Picks one sink's events out of the stream's batches. Transactions that hold nothing
// for the sink vanish; the others are wrapped in Begin and Commit.
class Selector {
 public:
  explicit Selector(Route route) : route_{std::move(route)} {}

  // The route may be changed between two transactions.
  Route& route() { return route_; }
  // Batches must come in order. The events point into the batch.
  std::vector<Event> select(const Batch& batch);

 private:
  [[nodiscard]] bool moves_position(const Event& change) const;
  [[nodiscard]] bool wants(const Event& change) const;
  [[nodiscard]] bool resumes_inside(const Transaction& transaction) const;

  Route route_;
  bool transaction_open_ = false;
};

}  // namespace tidemark
