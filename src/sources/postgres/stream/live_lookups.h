#pragma once

#include "sources/postgres/catalog/catalog.h"
#include "sources/postgres/catalog/types.h"
#include "sources/postgres/stream/source_lookups.h"

namespace tidemark::postgres {

// Answers from what was read at start-up where that is sure to hold, and from the server otherwise.
class LiveLookups final : public SourceLookups {
 public:
  LiveLookups(Endpoint endpoint, const Catalog& catalog, TypeCatalog& types)
      : sql_{std::move(endpoint)}, catalog_{catalog}, types_{types} {}

  std::shared_ptr<const Type> type(Oid oid, const TableName& announced, Xid xid) override;
  std::optional<std::vector<std::string>> key_columns(Oid table) override;
  void add_constraints(Oid table, Table& shape, bool fresh) override;
  std::vector<Oid> lineage(Oid table, Xid xid) override;
  std::vector<Oid> leaves(Oid table) override;
  bool any_rolled_back(const std::vector<Xid>& xids) override;

  BriefConnection& connection() { return sql_; }
  // Waits a moment for that commit to show in the catalog. Throws RetryError.
  void require_visible(Xid xid);

 private:
  BriefConnection sql_;
  const Catalog& catalog_;
  TypeCatalog& types_;
};

}  // namespace tidemark::postgres
