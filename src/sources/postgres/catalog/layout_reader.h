#pragma once

#include <string>
#include <vector>

#include "pgwire/connection.h"
#include "sources/postgres/catalog/source_table.h"
#include "sources/postgres/catalog/table_layout.h"

namespace tidemark::postgres {

struct LayoutReading {
  TableLayout layout;
  LayoutClues clues;
};

// By table id; a document's is empty. Looks into only those leaves that differ from `before`.
std::vector<LayoutReading> read_layouts(Connection& sql, const Catalog& catalog,
                                        const std::vector<SourceTable>& tables,
                                        const std::map<TableName, TableLayout>& before);

// Changes with any of these tables' names, columns, keys or partitions. Takes no lock on them.
std::string layout_fingerprint(Connection& sql, const std::vector<Oid>& tables);
// For asking often, since planning is most of the cost. Gives the statement that asks.
std::string prepare_layout_fingerprint(Connection& sql, Oid table);

}  // namespace tidemark::postgres
