// Which of its tables a mirror holds. One that it cannot hold must not stop the others, unless the
// user asked for that very table.
#pragma once

#include <functional>
#include <map>

#include "sinks/sink.h"

namespace tidemark {

// Calls `admit` for each of the context's tables, and returns SinkStatus::unheld. `admit` does no
// I/O, and throws StopError, before it has kept anything, for a table that the sink cannot hold.
// That error is passed on if the table is not optional, or if a sink that has never had a table
// would be left with none.
std::map<TableId, Problem> admit_tables(const SinkContext& context,
                                        const std::function<void(const SinkTable&)>& admit);

}  // namespace tidemark
