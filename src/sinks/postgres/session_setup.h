#pragma once

#include <string>

#include "core/database_id.h"
#include "postgres/connection.h"

namespace tidemark::replica {

// Makes commits durable, and turns triggers and foreign keys off if that is wanted and permitted.
void prepare_session(postgres::Connection& sql, bool fire_triggers);

// Marks what this connection writes as coming from that database, if that is permitted.
void set_origin(postgres::Connection& sql, const DatabaseId& source, const std::string& writer,
                bool may_be_two_way);
// How the name of every origin starts that stands for that database.
std::string origin_prefix(const DatabaseId& database);

}  // namespace tidemark::replica
