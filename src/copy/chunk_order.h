// Puts chunks of a table, read while the stream goes on, in order against it.
//
// A chunk is read under a snapshot, and held until the stream has passed every commit that the
// snapshot shows. So no change that comes after the chunk is older than its rows. The stream may by
// then also have passed commits that the snapshot does not show: later ones, and earlier ones that
// were in the log and not yet visible. For a key that one of those touched, the stream has given
// something newer, and the chunk's row is dropped. What is left is each key's present state.
//
// The caller must see to two things. Every change is observed here, unless all snapshots to come
// show it. And changes reach the sink whole, since the row that they replace may be dropped.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "sources/source.h"

namespace tidemark {

class ChunkOrder {
 public:
  ChunkOrder(TableId table, std::size_t memory_limit)
      : table_{table}, memory_limit_{memory_limit} {}

  void observe(const Batch& streamed);
  // Forgets the changes that `view` shows. Every chunk still to come must show at least as much.
  void forget_shown(std::shared_ptr<const ReadView> view);
  // Too much has changed to remember. No chunk that has been asked for may be used.
  [[nodiscard]] bool overflowed() const { return bytes_ > memory_limit_; }

  // `key` gives the columns of the chunk's rows that hold the table's key.
  void remove_overtaken(Batch& chunk, const ReadView& view, std::span<const std::size_t> key) const;

 private:
  struct Touch {
    Xid xid;
    Lsn commit;
    // Empty for a truncate.
    std::string key;

    [[nodiscard]] std::size_t bytes() const { return sizeof(Touch) + key.size(); }
  };

  void remember(Touch touch);

  TableId table_;
  std::size_t memory_limit_;
  std::shared_ptr<const ReadView> shown_;
  std::deque<Touch> touches_;
  std::size_t bytes_ = 0;
};

}  // namespace tidemark
