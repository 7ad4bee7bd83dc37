#pragma once

#include <map>
#include <memory>

#include "core/schema.h"
#include "pgwire/connection.h"

namespace tidemark::postgres {

// Resolves type OIDs through domains and arrays, and remembers them. The same OID always gives the
// same object, so columns can be compared by pointer.
class TypeCatalog {
 public:
  // Null if the server has no such type.
  std::shared_ptr<const Type> resolve(Connection& sql, Oid oid);
  // Null if it has not been resolved.
  [[nodiscard]] std::shared_ptr<const Type> known(Oid oid) const;
  // For a type that has since been dropped, given what its Type message said.
  std::shared_ptr<const Type> resolve_dropped(Connection& sql, Oid oid, const TableName& base_name);

 private:
  std::map<Oid, std::shared_ptr<const Type>> types_;
};

}  // namespace tidemark::postgres
