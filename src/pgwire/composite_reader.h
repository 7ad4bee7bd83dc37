#pragma once

#include <memory>

#include "core/schema.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// Reads Type::composite for a type, which may be null. Whatever the search path, only built-in
// types lack their schema.
std::shared_ptr<const Composite> read_composite(Connection& sql, Oid type);

}  // namespace tidemark::postgres
