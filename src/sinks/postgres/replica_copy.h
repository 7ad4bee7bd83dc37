#pragma once

#include "sinks/postgres/replica_settings.h"

namespace tidemark::replica {

// Rows are read in the source's types, so that equal values are equal text.
std::unique_ptr<TableCopy> read_replica(const ReplicaSettings& settings, const SinkContext& context,
                                        const SinkTable& table);

}  // namespace tidemark::replica
