#pragma once

#include <string>

#include "core/database_id.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// The session's current role, quoted for SQL.
std::string quoted_role(Connection& sql);
bool is_standby(Connection& sql);
DatabaseId database_id(Connection& sql);
// The decimal places of `money` under the lc_monetary that the session had before it was pinned.
int own_money_digits(Connection& sql);

}  // namespace tidemark::postgres
