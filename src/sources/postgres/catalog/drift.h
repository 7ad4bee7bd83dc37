// Any sign in the catalog that a table has changed is drift, unless it is shown to be harmless.
// What came and went between two looks leaves no sign there, and is left to stream/witness.h.
#pragma once

#include "core/drift.h"
#include "sources/postgres/catalog/table_layout.h"

namespace tidemark::postgres {

// Compares two layouts of one table, and records in `now` the doubts that only the stream can
// settle. Every commit that `now` shows is below `noticed`.
std::optional<Drift> find_drift(const TableLayout& before, TableLayout& now,
                                const LayoutClues& clues, Lsn noticed);

}  // namespace tidemark::postgres
