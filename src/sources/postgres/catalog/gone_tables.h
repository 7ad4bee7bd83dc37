// Tables that were followed, and have been dropped or renamed out of the config's reach.
//
// The slot or the journal may still have their changes, which logs are owed. The catalog no longer
// describes them, so their shapes come from the stream's record.
#pragma once

#include "sources/postgres/catalog/source_schema.h"

namespace tidemark::postgres {

// The record's tables that the catalog lacks, as shapes with no columns.
std::vector<Table> dropped_tables(Connection& sql, const SourceMemory& memory,
                                  const Catalog& catalog);

// Fills in `schema.gone`, once its other tables are described. A table is remembered while a lane
// may need its changes, or the config would be refused without it.
void describe_gone_tables(const Config& config, Connection& sql, const SourceMemory& memory,
                          SourceSchema& schema);

}  // namespace tidemark::postgres
