#pragma once

#include "config/config.h"
#include "sources/postgres/gaps.h"

namespace tidemark::postgres {

struct Restore {
  // Why the history is another, or nothing.
  std::optional<std::string> proof;
  // There is a sign of a restore, and the slot cannot settle it.
  bool is_suspected = false;
};

// A server that is restored from a disk snapshot keeps its id and its timeline, and once its WAL
// has passed our position it looks like one that has only restarted. So the slot is asked, without
// moving it, for what lies between it and the last release, and between it and the last that was
// read. Only a restored server gives other commits than those bookmarks remember.
//
// For a stream in which find_gap() finds none.
Restore find_restore(const SourceConfig& source, const StreamFacts& facts,
                     const SourceMemory& memory, const std::stop_token& stop);

// Asks for a commit that a sink holds. The slot is being read, so a temporary copy of it is asked.
Restore find_restore_before(Lsn commit, const SourceConfig& source, const StreamFacts& facts,
                            const std::stop_token& stop);

}  // namespace tidemark::postgres
