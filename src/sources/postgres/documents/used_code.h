#pragma once

#include <string>
#include <vector>

#include "core/names.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// Changes with the views and functions that the query may use, however indirectly. The catalog does
// not say what a query or a function's body calls, so each whose name is a word of it counts.
// Takes no lock on them.
std::string digest_of_used_code(Connection& sql, const std::string& query);
// The tables that those read, as far as their text shows. A function is not parsed until it runs.
std::vector<TableName> tables_in_used_code(Connection& sql, const std::string& query);

}  // namespace tidemark::postgres
