#pragma once

#include "core/definitions.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// Call within a transaction, whose search path this empties. Objects of extensions are left out.
Definitions read_definitions(Connection& sql, Definitions::Scope scope);

}  // namespace tidemark::postgres
