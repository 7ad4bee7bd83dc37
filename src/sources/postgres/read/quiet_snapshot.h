// An exact snapshot that needs no slot, and so does not wait for transactions on other tables.
//
// It is exact at a point P if, of the transactions that write its tables, it shows just those that
// commit below P. So: take the snapshot, read the WAL's end as P, see that nobody has a write lock
// on the tables, and see that no transaction at all has ended since the snapshot. What it shows had
// committed before P was read. A writer that commits below P had let its lock go, so it had ended,
// and so it had ended before the snapshot.
#pragma once

#include "sources/postgres/read/table_snapshot.h"

namespace tidemark::postgres {

// Waits for a quiet moment for as long as one transaction stays open, which a slot would wait for
// too. Null if a slot is as quick, or the only way. `on_wait` is told what the point will not be
// below.
std::shared_ptr<const ExportedSnapshot> try_quiet_snapshot(const PostgresSurvey& survey,
                                                           const std::vector<Oid>& tables,
                                                           Connection& sql,
                                                           const std::function<void(Lsn)>& on_wait,
                                                           const std::stop_token& stop);

}  // namespace tidemark::postgres
