#pragma once

#include <string>

#include "core/names.h"
#include "pgwire/connection.h"

// What the sink's role must be granted. Each refusal is a StopError that gives the GRANT.
namespace tidemark::replica {

// The role of this connection, as SQL.
std::string role_of(postgres::Connection& sql);

// Requires `privileges` on the table, or the right to create it if it is missing.
void require_privileges(postgres::Connection& sql, const TableName& name,
                        const std::string& privileges);

// For a type whose schema the role may not use. `schema` is already quoted for SQL.
[[noreturn]] void refuse_closed_type(postgres::Connection& sql, const std::string& type,
                                     const std::string& schema);
[[noreturn]] void refuse_row_security(postgres::Connection& sql, const TableName& name);

}  // namespace tidemark::replica
