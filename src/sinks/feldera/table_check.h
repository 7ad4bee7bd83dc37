#pragma once

#include <vector>

#include "sinks/feldera/program.h"
#include "sinks/sink.h"

// What can be judged of a table at start, by today's catalog. In the stream, the encoder judges
// each new shape.
namespace tidemark::feldera {

// Throws StopError if the target would go wrong.
void check_table(const SinkTable& table, const InputTable& target, const SinkContext& context,
                 bool nonfinite_as_null);

// One warning for all the DOUBLE columns of these tables, which were matched in that order.
void warn_of_inexact_doubles(const std::vector<SinkTable>& tables,
                             const std::vector<const InputTable*>& targets);

}  // namespace tidemark::feldera
