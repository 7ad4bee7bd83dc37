// Finds where the destination has the tables that the source has renamed, by their claims.
#pragma once

#include "sinks/postgres/target_entry.h"
#include "sinks/postgres/writers.h"

namespace tidemark::replica {

// Gives each of them the target that has its rows, unless a table that stays has its new name.
// `source` is the DatabaseId's name. Changes nothing at the destination.
void locate_renamed_tables(postgres::Connection& sql, const Writers& writers,
                           const std::string& source, std::map<TableId, TargetEntry>& entries);

// The statements that rename each target to its entry's name.
std::vector<std::string> renaming_statements(postgres::Connection& sql,
                                             const std::map<TableId, TargetEntry>& entries);

}  // namespace tidemark::replica
