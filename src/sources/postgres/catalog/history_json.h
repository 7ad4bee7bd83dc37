#pragma once

#include "core/notes.h"
#include "sources/postgres/catalog/column_history.h"

// The column history as the source's notes, which are columns.json. A stored format.
namespace tidemark::postgres {

// Empty if no history has been saved. Throws StopError if it is unreadable.
std::optional<ColumnHistory> load_history(const Notes& notes);
void save_history(const ColumnHistory& history, const Notes& notes);
bool knows_of_renames(const Notes& notes);

}  // namespace tidemark::postgres
