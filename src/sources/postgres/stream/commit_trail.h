#pragma once

#include <deque>
#include <map>
#include <string_view>

#include "sources/postgres/bookmark.h"

namespace tidemark::postgres {

// Watches pgoutput's messages, to give Evidence for an offset that the stream has passed.
class CommitTrail {
 public:
  // The stream goes on from `start`. `earlier` is from the last checkpoint, and `latest` from the
  // reader that came furthest.
  CommitTrail(const std::optional<Evidence>& earlier, const std::optional<Evidence>& latest,
              Lsn start);

  // Each message that the Assembler has taken. Transactions may come again.
  void see(std::string_view message);
  // The latest evidence that lies wholly below `offset`, which must not fall from one call to the
  // next.
  std::optional<Evidence> below(Lsn offset);
  // Evidence of all that was seen, including a transaction of which only a part has come.
  [[nodiscard]] Evidence latest(Lsn announced) const;

 private:
  void add(const Evidence::Commit& commit, bool surely_has_changes);

  // In commit order. The last entry's quiet range is open-ended.
  std::deque<Evidence> trail_;
  // The transaction that has begun, until it shows a change.
  std::optional<Evidence::Commit> begun_;
  // The xid of the streamed (in-progress) transaction that the messages belong to, if any.
  std::optional<Xid> early_;
  // Streamed transactions that were sent with a change, and whether no rollback can have undone it.
  std::map<Xid, bool> early_with_changes_;
};

}  // namespace tidemark::postgres
