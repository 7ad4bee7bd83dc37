// One table's trouble must not stop the others. So a table that cannot be followed is left out,
// with its problem, if only a glob asks for it or if it has been followed before. Any other is a
// mistake in the setup, and so is one that would leave no table at all.
#pragma once

#include "sources/postgres/catalog/source_schema.h"

namespace tidemark::postgres {

// Takes the tables that cannot be followed out of `schema.request`, whose columns must have been
// read.
void leave_out_unfollowable(const Config& config, Connection& sql, const SourceMemory& memory,
                            SourceSchema& schema);

// Adds problems for selected tables that are unlogged, and for those whose writes fail because our
// publication has them.
void account_for_the_rest(const Config& config, SourceSchema& schema);

// A fingerprint of whatever may let one of these tables be followed: layouts and privileges.
std::string obstacles_fingerprint(Connection& sql, const std::vector<Oid>& tables);

}  // namespace tidemark::postgres
