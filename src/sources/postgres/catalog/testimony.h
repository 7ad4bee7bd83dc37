#pragma once

#include <atomic>
#include <map>
#include <set>

#include "core/drift.h"
#include "core/event.h"

namespace tidemark::postgres {

// What readers of the pipeline's slot have seen, for the next survey. It need not outlive the
// process: a reader ends at the change that gives a suspicion or a truncate, before it is released.
// Tables are by OID.
struct Testimony {
  struct Suspicion {
    Lsn commit;
    Drift drift;
  };

  std::map<Oid, Suspicion> suspicions;
  // The transaction that last truncated each partitioned table whole.
  std::map<Oid, Xid> truncates;
  std::set<Oid> written_leaves;
  // See LayoutClues. The watch's thread sets it.
  std::atomic<Xid> horizon = 0;
};

}  // namespace tidemark::postgres
