#pragma once

#include <vector>

#include "core/schema.h"
#include "sources/postgres/catalog/catalog.h"

namespace tidemark::postgres {

// The tables that `patterns` name, in name order. A glob passes over what cannot be streamed, and
// over partitions whose parent is chosen. Refuses a table that is named twice, and a pattern that
// names nothing, not even one of the `dropped` tables that the pipeline has followed.
std::vector<Oid> choose_tables(const Catalog& catalog, const std::vector<TablePattern>& patterns,
                               const std::vector<Table>& dropped = {});

}  // namespace tidemark::postgres
