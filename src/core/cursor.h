#pragma once

#include "core/position.h"

namespace tidemark {

// A place in the stream, between two events. It may lie inside a transaction.
struct Cursor {
  // Every event at or before this position lies behind the cursor.
  Position after;
  // Every transaction that commits below this offset lies behind the cursor. The source announced
  // it, as a commit's end or as quiet log, so it can be saved and confirmed.
  Lsn boundary;

  static constexpr Cursor at(Lsn boundary) { return {{boundary, 0}, boundary}; }

  [[nodiscard]] constexpr bool is_inside_transaction() const {
    return after.step != 0 && after != Position::commit_of(after.commit_lsn);
  }
  // The lowest LSN at which the stream can be cut without splitting the cursor's transaction.
  [[nodiscard]] constexpr Lsn next_break() const {
    return after.step == 0 ? after.commit_lsn : after.commit_lsn.next();
  }
  friend constexpr auto operator<=>(const Cursor&, const Cursor&) = default;
};

}  // namespace tidemark
