// pg_upgrade from 17 on makes the slot again in the new cluster, and only if it has no unread
// change. But the system id is new, and nothing there says which cluster came before, or that the
// slot was not made by hand. So a person says it, with a setting that names the old system id.
#pragma once

#include "sources/postgres/catalog/source_schema.h"
#include "sources/postgres/gaps.h"

namespace tidemark::postgres {

// The system id that the setting names, or nothing.
std::string upgraded_from(Connection& sql);

// Whether the catalog is of the cluster that pg_upgrade made from the record's.
bool is_upgrade_of(const StreamRecord& record, const SourceSchema& schema, Connection& sql);

// The problem to report if the gap in these facts may be only an upgrade that nobody has confirmed.
std::optional<Problem> unconfirmed_upgrade(Connection& sql, const StreamFacts& facts,
                                           const SourceMemory& memory);

// The old layout, with the transaction ids and files that the upgrade gave its parts.
TableLayout after_upgrade(TableLayout before, const TableLayout& now);

}  // namespace tidemark::postgres
