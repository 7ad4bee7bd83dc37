#pragma once

#include "sinks/postgres/target.h"

// Refusals of targets that would lose something, or fail later. Each is a StopError.
namespace tidemark::replica {

// For any shape in which the table's changes come.
void require_fit(postgres::Connection& sql, const Target& target, const Table& shape,
                 bool may_add_columns);
void require_key(postgres::Connection& sql, const Target& target, const Table& shape);

// Only for the table's present shape. Changes from before a migration of both ends still pass,
// and the backfill that follows a change of type mends their values.
void require_present_fit(postgres::Connection& sql, const Target& target, const Table& shape);

// For the columns that the sink has filled, and must now clear.
void require_clearable(const Target& target, const std::set<std::string>& withheld);

// For the foreign keys that refer to `target` and are enforced. `written` has the shape of each
// table that the sink writes, by the OID of its target.
void require_harmless_foreign_keys(postgres::Connection& sql, const Target& target,
                                   const std::map<Oid, const Table*>& written, bool fire_triggers);

}  // namespace tidemark::replica
