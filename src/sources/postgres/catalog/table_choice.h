#pragma once

#include <vector>

#include "core/names.h"
#include "sources/postgres/catalog/catalog.h"

namespace tidemark::postgres {

// The tables that `patterns` name, in name order. A glob passes over what cannot be streamed, and
// over partitions whose parent is chosen. Refuses a pattern that names nothing, and a table that
// is named twice.
std::vector<Oid> choose_tables(const Catalog& catalog, const std::vector<TablePattern>& patterns);

}  // namespace tidemark::postgres
