#pragma once

#include "core/notes.h"
#include "sources/postgres/catalog/column_history.h"

// The column history as the source's notes, which are columns.json. A stored format.
namespace tidemark::postgres {

// Nothing if there is none. Throws StopError.
std::optional<ColumnHistory> load_history(const Notes& notes);
void save_history(const ColumnHistory& history, const Notes& notes);
bool knows_of_renames(const Notes& notes);

}  // namespace tidemark::postgres
