#pragma once

#include <atomic>
#include <map>
#include <set>

#include "core/drift.h"
#include "core/event.h"
#include "sources/postgres/catalog/table_layout.h"
#include "sources/source.h"

namespace tidemark::postgres {

// What readers of the pipeline's slot have seen, for the next survey. It need not outlive the
// process: a reader ends at the change that gives a suspicion or a truncate, before it is released.
// Tables are by OID.
struct Testimony {
  struct Suspicion {
    Lsn commit;
    Drift drift;
  };

  // A table that no survey has found under the name that it had at that commit.
  struct Stranger {
    Lsn commit;
    // As far as the stream tells.
    TableLayout layout;
  };

  std::map<Oid, Suspicion> suspicions;
  // By that name. Logs are owed their changes.
  std::map<TableName, Stranger> strangers;
  // No other name is entered there.
  LoggedNames logged_names;
  // By the table that has the name now, and so is given their changes.
  std::map<Oid, Stranger> namesakes;
  // The transaction that last truncated each partitioned table whole.
  std::map<Oid, Xid> truncates;
  std::set<Oid> written_leaves;
  // See LayoutClues. The watch's thread sets it.
  std::atomic<Xid> horizon = 0;
};

}  // namespace tidemark::postgres
