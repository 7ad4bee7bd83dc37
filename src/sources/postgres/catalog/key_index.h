// What a query must know of the index on a table's key, in order to page through it.
#pragma once

#include <vector>

#include "sources/postgres/catalog/source_table.h"

namespace tidemark::postgres {

// Places in the key of SourceTable::scanned(), in the order of its index. Throws RetryError if the
// key has changed.
std::vector<std::size_t> key_index_order(Connection& sql, const SourceTable& table);

// A comparison of rows finds its operators by the search path, and must agree with the index.
void put_key_operators_on_path(Connection& sql, const SourceTable& table);

}  // namespace tidemark::postgres
