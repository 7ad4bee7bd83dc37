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
  // The parts that are enum labels which the stream is checked for. See stream/witness.h.
  TypeParts checked_labels;
  std::string name;
  // The sum of the transactions that wrote its fields' rows, which shows a rename that was undone.
  std::uint64_t field_versions = 0;

  friend bool operator==(const TypeReading&, const TypeReading&) = default;
};
// Reads the user-defined types among `types`, with all the types that they contain.
std::map<Oid, TypeReading> read_types(Connection& sql, const std::set<Oid>& types);

// A digest of these tables' names, columns, keys and partitions. Takes no lock on them.
std::string layout_fingerprint(Connection& sql, const std::vector<Oid>& tables);
// Prepares layout_fingerprint() for one table, since planning is most of its cost. Returns the
// EXECUTE statement.
std::string prepare_layout_fingerprint(Connection& sql, Oid table);

}  // namespace tidemark::postgres
