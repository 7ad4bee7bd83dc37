#pragma once

#include <functional>
#include <vector>

#include "core/problem.h"
#include "sinks/postgres/schema/schema_copy.h"

namespace tidemark::replica {

// Where the destination's definitions would treat the application otherwise than the source's.
// `is_followed` picks the tables that count. Within a transaction, which it leaves as it was.
std::vector<Problem> compare_definitions(postgres::Connection& sql, SchemaCopy& schema,
                                         const std::function<bool(const TableName&)>& is_followed);

}  // namespace tidemark::replica
