#pragma once

#include <string>
#include <vector>

#include "sinks/sink.h"

namespace tidemark::feldera {

// Feldera SQL for tables that the sink accepts for these. Throws UsageError if two share a name.
std::string create_table_statements(const std::vector<SinkTable>& tables);

}  // namespace tidemark::feldera
