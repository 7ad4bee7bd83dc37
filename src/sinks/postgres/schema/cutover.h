#pragma once

#include "sinks/postgres/target_tables.h"

namespace tidemark::replica {

// See Sink::cut_over(). Views, triggers and foreign keys that stay on would disturb the sink, so it
// leaves them behind only if it finds no obstacle.
CutoverReport cut_over(postgres::Connection& sql, const ReplicaSettings& settings,
                       const SinkContext& context, const TargetTables& tables,
                       const std::vector<TablePattern>& excluded);

}  // namespace tidemark::replica
