#pragma once

#include <atomic>
#include <map>

#include "core/drift.h"
#include "core/event.h"
#include "sources/postgres/catalog/table_layout.h"
#include "sources/postgres/visibility.h"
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

  // What the stream has shown of the writes to a leaf.
  struct Writes {
    Lsn first_commit;
    Xid earliest = 0;

    void note(Xid writer) {
      if (precedes(writer, earliest)) earliest = writer;
    }
  };

  std::map<Oid, Suspicion> suspicions;
  // Keyed by the name at that commit. Log sinks must still get these tables' changes.
  std::map<TableName, Stranger> strangers;
  // Only these names are entered in `strangers`.
  LoggedNames logged_names;
  // Earlier tables of a followed name, keyed by the table that has it now and gets their changes.
  std::map<Oid, Stranger> namesakes;
  // The transaction that last truncated each partitioned table whole.
  std::map<Oid, Xid> truncates;
  std::map<Oid, Writes> written_leaves;
  // See LayoutClues. The watch's thread sets it.
  std::atomic<Xid> horizon = 0;

  // See TableLayout::Leaf::awaited_writer. That may be a subtransaction, whose id follows its
  // transaction's.
  [[nodiscard]] bool lacks_awaited_write(Oid oid, const TableLayout::Leaf& leaf) const {
    const auto seen = written_leaves.find(oid);
    return leaf.awaited_writer != 0 &&
           (seen == written_leaves.end() || precedes(leaf.awaited_writer, seen->second.earliest));
  }
};

}  // namespace tidemark::postgres
