#pragma once

#include "engine/parts.h"

namespace tidemark {

// Keeps track of the shapes that a log has been told of. While a schema event is not durable, the
// record says that the shape is unknown, so a crash can repeat the event and never lose it.
class ShapeAnnouncer {
 public:
  ShapeAnnouncer(StateKeeper& state, const Stage& stage, std::string sink)
      : state_{state}, stage_{stage}, sink_{std::move(sink)} {}

  // If true, the event must be sent with that batch, or before it.
  bool must_announce(const Table& shape, BatchId batch);
  void note_durable(BatchId through);

 private:
  struct Told {
    std::shared_ptr<const Table> shape;
    std::string digest;
  };

  void record(TableId table, const std::string& digest);

  StateKeeper& state_;
  const Stage& stage_;
  std::string sink_;
  std::map<TableId, Told> told_;
  std::map<TableId, BatchId> pending_;
};

}  // namespace tidemark
