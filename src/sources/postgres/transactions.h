// Asks the server about other connections' transactions, and waits for them. Waits throw Cancelled.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pgwire/connection.h"

namespace tidemark::postgres {

struct SourceTable;

// Whether any of these (sub)transactions was rolled back, or is too old for the server to say.
bool any_rolled_back(Connection& sql, const std::vector<Xid>& xids);

// A commit is in the WAL, and so in the stream, before other connections can see it.
bool all_visible(Connection& sql, const std::vector<Xid>& xids);
void wait_until_visible(Connection& sql, const std::vector<Xid>& xids, const std::stop_token& stop);
// Until all that a snapshot shows is visible here too. One that a slot exported goes by the WAL.
void wait_until_snapshot_visible(Connection& sql, const std::string& snapshot,
                                 const std::stop_token& stop);

// Returns true once every transaction that had written to the table has ended, or with `anywhere`,
// that had written at all. `go_on` is told how many are left, and may give up.
bool wait_out_writers(Connection& sql, const SourceTable& table, bool anywhere,
                      const std::function<bool(std::size_t)>& go_on, const std::stop_token& stop);

}  // namespace tidemark::postgres
