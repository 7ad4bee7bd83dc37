#pragma once

#include <memory>

#include "core/schema.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// See Type::composite. Whatever the search path, only built-in types lack their schema.
std::shared_ptr<const Composite> read_composite(Connection& sql, Oid type);

}  // namespace tidemark::postgres
