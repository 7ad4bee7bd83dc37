// Without publish_via_partition_root, the stream does not say that a table is a partition. Once it
// has been dropped, neither does the catalog. But a partition has exactly its parent's columns.
#pragma once

#include "config/config.h"
#include "sources/postgres/catalog/catalog.h"
#include "sources/postgres/catalog/column_history.h"
#include "sources/postgres/catalog/table_layout.h"

namespace tidemark::postgres {

class PossibleParents {
 public:
  // Finds none, as is right under publish_via_partition_root.
  PossibleParents() = default;
  PossibleParents(const SourceConfig& source, Connection& sql, const Catalog& catalog);

  // The tables that may have been above one that no survey found, when `writer` changed it. If it
  // is named after some of them, then only those.
  [[nodiscard]] std::vector<TableName> of(const TableName& name, const TableLayout& layout,
                                          Xid writer) const;

 private:
  CatalogLook partitioned_;
  // Tables that the config excludes and the catalog lacks, so that only their names are known.
  std::vector<TableName> missing_;
};

}  // namespace tidemark::postgres
