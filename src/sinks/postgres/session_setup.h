#pragma once

#include <string>

#include "pgwire/connection.h"

namespace tidemark::replica {

// Makes commits durable, and turns triggers and foreign keys off if that is wanted and permitted.
void prepare_session(postgres::Connection& sql, bool fire_triggers);
// The SQL that lets this role set session_replication_role, which turns triggers off.
std::string grant_of_replica_role(postgres::Connection& sql);

}  // namespace tidemark::replica
