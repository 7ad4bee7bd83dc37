#pragma once

#include <span>

#include "core/event.h"

namespace tidemark::postgres {

// Splits one line of COPY's text format into `row`, which has a place for each column. Escapes are
// undone in place, and the values point into `line`. Throws ProtocolError.
void split_copy_row(std::span<char> line, std::span<Value> row);

}  // namespace tidemark::postgres
