#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sources/postgres/catalog/catalog.h"
#include "sources/postgres/catalog/key_findings.h"
#include "sources/postgres/catalog/publication.h"
#include "sources/postgres/catalog/types.h"
#include "sources/postgres/catalog/write_safety.h"

namespace tidemark::postgres {

// A table of the pipeline, with exactly the rows and columns that the publication streams.
struct SourceTable {
  // A table that stores its rows.
  struct Leaf {
    Oid oid = 0;
    std::string row_filter;
  };

  Oid oid = 0;
  // See Publication::listing_of.
  std::uint64_t listing = 0;
  std::shared_ptr<const Table> shape;
  std::vector<Leaf> leaves;
  // Sent to no sink: it is only there to keep documents up to date, or is a retired outbox.
  bool hidden = false;
  // Set for a joined document, which has its root's OID and leaves, and changes that are not in the
  // stream. A load reads these columns of the root.
  std::shared_ptr<const Table> root_keys;
  // See SurveyedTable.
  std::optional<Lsn> gone_at;
  // The table was only renamed, and the config still lists its old name, so log sinks go on getting
  // its changes.
  bool is_still_listed = false;
  // See TableLayout.
  std::map<Oid, Lsn> predecessors;
  // Set if the key is on the partitions alone: one of them, which has the key's index.
  std::optional<Oid> keyed_leaf;
  // Nothing keeps two partitions from sharing a key. See KeyGuard.
  bool may_repeat_keys = false;

  [[nodiscard]] bool is_document() const { return root_keys != nullptr; }
  [[nodiscard]] const Table& scanned() const { return is_document() ? *root_keys : *shape; }
  // The leaves' OIDs, as a query's parameter.
  [[nodiscard]] std::string leaf_array() const;
  // An SQL condition for the rows that the publication streams.
  [[nodiscard]] std::string published_rows() const;
};

// Refuses a table whose changes could not be applied by key.
SourceTable describe_table(Connection& sql, const Catalog& catalog, const Publication& publication,
                           const KeyFindings& findings, TypeCatalog& types, Oid oid, TableId id);

// Logs warnings about changes or columns that will not arrive.
void warn_of_omissions(const Catalog& catalog, const Publication& publication,
                       const std::vector<SourceTable>& tables);

// Why this role could not read every published row of the table.
std::vector<Problem> load_obstacles(const Catalog& catalog, const SourceTable& table,
                                    const std::string& quoted_role);

}  // namespace tidemark::postgres
