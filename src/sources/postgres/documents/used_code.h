#pragma once

#include <set>
#include <string>

#include "core/names.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// The views and functions that a query may use, however indirectly. All functions of one name
// count, since only the server can choose among them.
struct UsedCode {
  // A digest of the definitions of these views and functions.
  std::string digest;
  // A digest of the transactions that wrote them, which also shows a change that was undone.
  // Dynamic SQL may use any view or function of the database, so then they all count.
  std::string versions;
  // What they read, as far as their text shows.
  std::set<TableName> tables;
  // Some function runs dynamic SQL.
  bool is_dynamic = false;
  // Some function reads a partition, which is not among `tables`.
  bool names_partition = false;
};

// Names are looked up in the role's own search path, or a function's. Takes no lock on them.
UsedCode find_used_code(Connection& sql, const std::string& query);

}  // namespace tidemark::postgres
