// Feldera clears a column that an upsert lacks. That is harmless in one that was never fed, but one
// that has lost its source, as by a rename, would make the views wrong without a sign. Only names
// are compared, so it is all the same whether the table was altered or replaced, or is a document.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "sinks/feldera/program.h"
#include "sinks/sink.h"

namespace tidemark::feldera {

// By the name of a column in Feldera, the name of the shaped table's column that feeds it.
using FedColumns = std::map<std::string, std::string>;

// What the table feeds now. Throws StopError if the target still has a column that was fed `before`
// and would get nothing, unless the sink's shape excludes its source.
FedColumns fed_columns(const SinkTable& table, const InputTable& target, const FedColumns& before);

// The columns of the shape that feed the target's key.
std::vector<std::size_t> columns_feeding_key(const Table& shape, const InputTable& target);

}  // namespace tidemark::feldera
