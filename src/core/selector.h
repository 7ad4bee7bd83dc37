#pragma once

#include <optional>
#include <vector>

#include "core/batch.h"

namespace tidemark {

// What one sink gets of one table.
struct TableRoute {
  bool streamed = false;
  bool loaded = false;
  // The load starts with a truncate, because the sink may hold rows from before.
  bool replaced = false;
  // A load at this point already holds every transaction that commits before it.
  Lsn skip_below;
};

struct Route {
  // By table id.
  std::vector<TableRoute> tables;
  bool messages = false;
  // The last event that the sink already holds.
  std::optional<Position> held;
};

// Picks one sink's events out of the batches that all sinks share. Transactions that hold nothing
// for the sink vanish; the others are wrapped in Begin and Commit.
class Selector {
 public:
  explicit Selector(Route route) : route_{std::move(route)} {}

  // Batches must come in order. The events point into the batch.
  std::vector<Event> select(const Batch& batch);

 private:
  [[nodiscard]] bool wants(const Event& change) const;
  [[nodiscard]] bool resumes_inside(const Transaction& transaction) const;

  Route route_;
  bool transaction_open_ = false;
};

}  // namespace tidemark
