#pragma once

#include <string>
#include <vector>

#include "pgwire/connection.h"
#include "sources/postgres/catalog/column_history.h"

namespace tidemark::postgres {

// Reads the columns of these tables and their ancestors, to identify the changes that `slot` will
// give through `publication`. Takes no lock on the tables.
CatalogLook look_at_columns(Connection& sql, const std::vector<Oid>& tables,
                            const std::string& slot, const std::string& publication);

// Whether the columns of a reply are, in order, the columns of that identified table.
bool comes_from(const Result& reply, const Table& table, const std::vector<std::size_t>& columns);

}  // namespace tidemark::postgres
