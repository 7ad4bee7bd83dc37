// Tables that were followed, and have been dropped or renamed.
//
// The slot or the journal may still have their changes, which logs are owed. The catalog no longer
// describes them, so their shapes come from the stream's record. A renamed table may also be
// followed under its new name; its old one is then for the logs that list only that.
#pragma once

#include "sources/postgres/catalog/source_schema.h"
#include "sources/postgres/catalog/testimony.h"

namespace tidemark::postgres {

// The record's tables that the catalog lacks under those names, as shapes with no columns.
std::vector<Table> dropped_tables(Connection& sql, const SourceMemory& memory,
                                  const Catalog& catalog);

// The memory, with the tables that only the stream has shown among its record's gone ones.
SourceMemory with_strangers(SourceMemory memory, const Testimony& testimony);

// Fills in `schema.gone` and the predecessors of its other tables, once those are described. A
// table is remembered while a lane may need its changes, or the config would be refused without it.
void describe_gone_tables(const Config& config, Connection& sql, const SourceMemory& memory,
                          SourceSchema& schema);

}  // namespace tidemark::postgres
