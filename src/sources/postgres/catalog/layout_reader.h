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

// By table id; a document's is empty. Looks into only those leaves that differ from `before`, which
// is by OID.
std::vector<LayoutReading> read_layouts(Connection& sql, const Catalog& catalog,
                                        const std::vector<SourceTable>& tables,
                                        const std::map<Oid, TableLayout>& before);

struct TypeReading {
  TypeParts parts;
  // Those that are labels which the stream is checked for. See stream/witness.h.
  TypeParts checked_labels;
  std::string name;
  // The sum of the transactions that wrote its fields' rows, which shows a rename that was undone.
  std::uint64_t field_versions = 0;

  friend bool operator==(const TypeReading&, const TypeReading&) = default;
};
// For those of the types that users have made, with all that they are made of.
std::map<Oid, TypeReading> read_types(Connection& sql, const std::set<Oid>& types);

// Changes with any of these tables' names, columns, keys or partitions. Takes no lock on them.
std::string layout_fingerprint(Connection& sql, const std::vector<Oid>& tables);
// For asking often, since planning is most of the cost. Gives the statement that asks.
std::string prepare_layout_fingerprint(Connection& sql, Oid table);

}  // namespace tidemark::postgres
