#pragma once

#include <set>
#include <string>

#include "core/names.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// The views and functions that a query may use, however indirectly. All functions of one name
// count, since only the server can choose among them.
struct UsedCode {
  // Of their definitions.
  std::string digest;
  // Of the transactions that wrote them, which also show a change that was undone.
  std::string versions;
  // What they read, as far as their text shows.
  std::set<TableName> tables;
  // The functions that make up queries as they run.
  std::set<TableName> dynamic_functions;
};

// Names are looked up in the role's own search path, or a function's. Takes no lock on them.
UsedCode find_used_code(Connection& sql, const std::string& query);

}  // namespace tidemark::postgres
