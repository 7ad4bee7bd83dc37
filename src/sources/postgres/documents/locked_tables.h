// A query locks every table that it reads, behind views and in functions too, until its transaction
// ends. So the server itself can say whether a document lists them all.
#pragma once

#include <string>
#include <vector>

#include "config/document_config.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// The tables that the connection's transaction has locked, and whose changes would not reach the
// document. A partition goes by the name of its root.
std::vector<TableName> unlisted_locked_tables(Connection& sql, const DocumentConfig& config,
                                              const std::string& scans_before = "");

// An exception that PL/pgSQL catches releases its block's locks, but not the server's counts of
// scans. Given these as `scans_before`, the function above also finds the tables scanned since.
std::string scan_counts(Connection& sql);

}  // namespace tidemark::postgres
