#include "copy/chunk_order.h"

#include <unordered_set>

#include "core/packed_row.h"

namespace tidemark {

void ChunkOrder::observe(const Batch& streamed) {
  for (const Event& event : streamed.events()) {
    const std::optional<Xid> xid = event.transaction->xid;
    const Lsn commit = event.transaction->commit_lsn;
    if (event.table == nullptr || event.table->id != table_ || !xid ||
        event.defect != Defect::None || (shown_ && shown_->surely_shows(*xid, commit)))
      continue;
    if (event.op == Op::Truncate) {
      remember({*xid, commit, {}});
      continue;
    }
    remember({*xid, commit, pack(event.keyed_row(), event.table->key)});
    if (event.changes(event.table->key))
      remember({*xid, commit, pack(event.old_row, event.table->key)});
  }
}

void ChunkOrder::remember(Touch touch) {
  if (overflowed()) return;
  bytes_ += touch.bytes();
  touches_.push_back(std::move(touch));
}

void ChunkOrder::forget_shown(std::shared_ptr<const ReadView> view) {
  if (overflowed()) return;
  shown_ = std::move(view);
  std::erase_if(touches_,
                [&](const Touch& touch) { return shown_->surely_shows(touch.xid, touch.commit); });
  bytes_ = 0;
  for (const Touch& touch : touches_) bytes_ += touch.bytes();
}

void ChunkOrder::remove_overtaken(Batch& chunk, const ReadView& view,
                                  std::span<const std::size_t> key) const {
  std::unordered_set<std::string_view> overtaken;
  for (const Touch& touch : touches_) {
    if (!view.surely_shows(touch.xid, touch.commit)) overtaken.insert(touch.key);
  }
  if (overtaken.empty()) return;
  const bool truncated = overtaken.contains("");
  chunk.remove_if([&](const Event& row) {
    return truncated || overtaken.contains(pack(row.keyed_row(), key));
  });
}

}  // namespace tidemark
