#pragma once

#include "core/definitions.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// Within a transaction, whose search path it empties. What an extension made is left out.
Definitions read_definitions(Connection& sql, Definitions::Scope scope);

}  // namespace tidemark::postgres
