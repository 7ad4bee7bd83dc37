#pragma once

#include "sinks/postgres/target_tables.h"

namespace tidemark::replica {

// A writer's name changes when its source is moved to another server, or its sink is renamed. This
// gives the row of the earlier name to the new one, or our own rows would pass for another
// writer's. Only the id in the state tells that row from one of a like-named pipeline.
void take_over_row(postgres::Connection& sql, const ReplicaSettings& settings,
                   const SinkContext& context, const std::string& earlier);

// The writer whose row that would take over. Changes nothing.
std::optional<std::string> earlier_writer(postgres::Connection& sql,
                                          const ReplicaSettings& settings,
                                          const SinkContext& context, const TargetTables& tables);

}  // namespace tidemark::replica
