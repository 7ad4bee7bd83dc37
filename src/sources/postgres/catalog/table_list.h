#pragma once

#include <optional>
#include <vector>

#include "config/config.h"
#include "sources/postgres/catalog/publication.h"

namespace tidemark::postgres {

// The pipeline's tables, in name order. `publication` is the one that the config names. For
// `dropped`, see choose_tables().
std::vector<Oid> find_tables(const Config& config, const Catalog& catalog,
                             const std::optional<Publication>& publication,
                             const std::vector<Table>& dropped);

// A shape with no columns. `lineage` starts with the table itself, which may be new to the catalog.
Table named_table(const Catalog& catalog, const TableName& name, const std::vector<Oid>& lineage);
// Whether the config selects the table for the sinks, and not only for a document to read.
bool asks_for(const Config& config, const Table& table);
// An outbox that has been swapped out stays in the publication, but nobody has asked for its rows.
bool is_retired_outbox(const Config& config, const Table& table);
bool is_read_by_a_document(const Config& config, const TableName& table);

}  // namespace tidemark::postgres
