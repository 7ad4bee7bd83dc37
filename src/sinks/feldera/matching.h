#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sinks/feldera/program.h"
#include "sinks/sink.h"

namespace tidemark::feldera {

// Feldera's rule: a quoted name matches exactly, and an unquoted one in any case.
bool matches(const Name& name, std::string_view source_name);

// What the table is called in Feldera, with no schema. A rename may be wrapped in double quotes.
std::string destination_name(const SinkTable& table);

// For each source table, its index in `inputs`. Refuses one that has none, and two that share one.
std::vector<std::size_t> match_tables(const std::vector<SinkTable>& tables,
                                      const std::vector<InputTable>& inputs);

}  // namespace tidemark::feldera
