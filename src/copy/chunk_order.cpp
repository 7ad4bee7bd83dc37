#include "copy/chunk_order.h"

#include <unordered_set>

#include "core/packed_row.h"

namespace tidemark {

void ChunkOrder::observe(const Batch& streamed) {
  for (const Event& event : streamed.events()) {
    const std::optional<Xid> xid = event.transaction->xid;
    if (event.table == nullptr || event.table->id != table_ || !xid ||
        (shown_ && shown_->shows(*xid)))
      continue;
    if (event.op == Op::Truncate) {
      remember({*xid, {}});
      continue;
    }
    remember({*xid, pack(event.keyed_row(), event.table->key)});
    if (event.changes(event.table->key)) remember({*xid, pack(event.old_row, event.table->key)});
  }
}

void ChunkOrder::remember(Touch touch) {
  if (overflowed()) return;
  bytes_ += touch.bytes();
  touches_.push_back(std::move(touch));
}

void ChunkOrder::forget_shown(const Visibility& snapshot) {
  if (overflowed()) return;
  shown_ = snapshot;
  std::erase_if(touches_, [&](const Touch& touch) { return snapshot.shows(touch.xid); });
  bytes_ = 0;
  for (const Touch& touch : touches_) bytes_ += touch.bytes();
}

std::unique_ptr<Batch> ChunkOrder::without_overtaken(std::unique_ptr<Batch> chunk,
                                                     const Visibility& snapshot,
                                                     std::span<const std::size_t> key) const {
  std::unordered_set<std::string_view> overtaken;
  for (const Touch& touch : touches_) {
    if (!snapshot.shows(touch.xid)) overtaken.insert(touch.key);
  }
  if (overtaken.empty()) return chunk;
  const bool truncated = overtaken.contains("");
  chunk->remove_if([&](const Event& row) {
    return truncated || overtaken.contains(pack(row.keyed_row(), key));
  });
  return chunk;
}

}  // namespace tidemark
