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

// Null if a slot would not wait or must, or if the server gives no quiet moment. `sql` is idle.
std::shared_ptr<const ExportedSnapshot> try_quiet_snapshot(const PostgresSurvey& survey,
                                                           const std::vector<Oid>& tables,
                                                           Connection& sql,
                                                           const std::stop_token& stop);

}  // namespace tidemark::postgres
