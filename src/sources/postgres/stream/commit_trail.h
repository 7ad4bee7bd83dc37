#pragma once

#include <deque>
#include <map>
#include <string_view>

#include "sources/postgres/bookmark.h"

namespace tidemark::postgres {

// Watches pgoutput's messages, to give Evidence for an offset that the stream has passed.
class CommitTrail {
 public:
  // The stream goes on from `start`. `earlier` is from the last checkpoint.
  CommitTrail(const std::optional<Evidence>& earlier, Lsn start);

  // Each message that the Assembler has taken. Transactions may come again.
  void see(std::string_view message);
  // All of it lies below `offset`, which must not fall from one call to the next.
  std::optional<Evidence> below(Lsn offset);

 private:
  void add(const Evidence::Commit& commit, bool surely_has_changes);

  // In order. The last is quiet for ever, so far.
  std::deque<Evidence> trail_;
  bool has_changes_ = false;
  // While the messages are of a transaction that is sent before its end.
  std::optional<Xid> early_;
  // Those of them that were sent with a change, and whether no rollback can have undone it.
  std::map<Xid, bool> early_with_changes_;
};

}  // namespace tidemark::postgres
