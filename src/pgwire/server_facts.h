#pragma once

#include <string>

#include "core/database_id.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// The session's current role, quoted for SQL.
std::string quoted_role(Connection& sql);
bool is_standby(Connection& sql);
DatabaseId database_id(Connection& sql);

}  // namespace tidemark::postgres
