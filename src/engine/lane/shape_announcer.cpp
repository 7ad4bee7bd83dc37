#include "engine/lane/shape_announcer.h"

#include "transform/shape_digest.h"

namespace tidemark {

bool ShapeAnnouncer::must_announce(const Table& shape, BatchId batch) {
  const auto [entry, is_first] = told_.try_emplace(shape.id);
  Told& told = entry->second;
  if (told.shape.get() == &shape) return false;
  told.shape = shape.shared_from_this();
  const std::string digest = shape_digest(shape);
  if (is_first) {
    told.digest = state_.read([&](const State& state) {
      const CopyRecord* const copy = state.find_copy(sink_, shape.name);
      return copy == nullptr || copy->announced_shape.empty() ? digest : copy->announced_shape;
    });
  }
  if (std::exchange(told.digest, digest) == digest) return false;
  if (pending_.insert_or_assign(shape.id, batch).second) {
    record(shape.id, "unknown");
    state_.save();
  }
  return true;
}

void ShapeAnnouncer::note_durable(BatchId through) {
  const auto settled = std::erase_if(pending_, [&](const auto& event) {
    if (event.second > through) return false;
    record(event.first, told_.at(event.first).digest);
    return true;
  });
  if (settled > 0) state_.save();
}

void ShapeAnnouncer::record(TableId table, const std::string& digest) {
  state_.edit_copy({sink_, stage_.survey->tables[table].shape->name}, stage_.epoch,
                   [&](CopyRecord& copy) { copy.announced_shape = digest; });
}

}  // namespace tidemark
