// A query locks every table that it reads, behind views and in functions too, until its transaction
// ends. So the server itself can say whether a document lists them all.
#pragma once

#include <vector>

#include "config/document_config.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// The tables that the connection's transaction has locked, and whose changes would not reach the
// document. A partition goes by the name of its root.
std::vector<TableName> unlisted_locked_tables(Connection& sql, const DocumentConfig& config);

}  // namespace tidemark::postgres
