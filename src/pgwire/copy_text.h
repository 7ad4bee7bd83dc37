#pragma once

#include <span>

#include "core/event.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// Splits one line of COPY's text format into `row`, which has a place for each column. Escapes are
// undone in place, and the values point into `line`. Throws ProtocolError.
void split_copy_row(std::span<char> line, std::span<Value> row);

// How long a COPY may send no row. Generous, since a row filter can pass over most of a chunk.
inline constexpr Duration kLongestSilence = std::chrono::minutes{10};

// After a query that starts a COPY TO STDOUT: each of its rows, valid during the call.
void read_copy_rows(Connection& sql, std::size_t columns, const std::function<void(Row)>& on_row);

// Runs `select` as a COPY, whose start may take `timeout`. Text comes as ServerText leaves it.
void copy_from_source(Connection& sql, const std::string& select, std::size_t columns,
                      Duration timeout, const std::function<void(Row)>& on_row);

}  // namespace tidemark::postgres
