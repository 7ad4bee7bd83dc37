#pragma once

#include "core/drift.h"
#include "sources/postgres/catalog/table_layout.h"

namespace tidemark::postgres {

std::optional<Drift> find_drift(const TableLayout& before, const TableLayout& now,
                                const LayoutClues& clues);

}  // namespace tidemark::postgres
