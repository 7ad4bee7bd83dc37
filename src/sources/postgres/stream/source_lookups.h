#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/event.h"

namespace tidemark::postgres {

// What decoding must ask the source, because pgoutput does not say it. Answers come from the
// catalog as it is now, which may be later than the change being decoded.
class SourceLookups {
 public:
  SourceLookups() = default;
  SourceLookups(const SourceLookups&) = delete;
  SourceLookups& operator=(const SourceLookups&) = delete;
  virtual ~SourceLookups() = default;

  // `announced` is the name from its Type message, and `xid` the transaction that uses it.
  virtual std::shared_ptr<const Type> type(Oid oid, const TableName& announced, Xid xid) = 0;
  // Nothing if the table has been dropped.
  virtual std::optional<std::vector<std::string>> key_columns(Oid table) = 0;
  // See CatalogTable::add_constraints. Unless `fresh`, they may be those of start-up.
  virtual void add_constraints(Oid table, Table& shape, bool fresh) = 0;
  // The table and those it is a partition of, nearest first. Empty if it has been dropped.
  virtual std::vector<Oid> lineage(Oid table, Xid xid) = 0;
  virtual std::vector<Oid> leaves(Oid table) = 0;
  virtual bool any_rolled_back(const std::vector<Xid>& xids) = 0;
};

}  // namespace tidemark::postgres
