#pragma once

#include "sources/postgres/catalog/source_table.h"

namespace tidemark::postgres {

Problem pooler_risk();

// What would not stop a pipeline, and may hurt it or the server later.
std::vector<Problem> server_risks(Connection& sql, const std::string& own_slot);
std::vector<Problem> toast_risks(Connection& sql, const std::vector<SourceTable>& tables);

}  // namespace tidemark::postgres
