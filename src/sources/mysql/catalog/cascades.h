#pragma once

#include <map>
#include <set>

#include "sources/mysql/catalog/catalog.h"

namespace tidemark::mysql {

// Changes to a table that foreign keys pass on to another, where the binlog does not show it.
struct Cascade {
  bool on_delete = false;
  // An update of any of these.
  std::set<std::string> on_update;

  friend bool operator==(const Cascade&, const Cascade&) = default;
};

// By the table that is changed first, which may be `table` itself, or far above it.
std::map<TableName, Cascade> cascades_into(const CatalogTable& table,
                                           const std::map<TableName, CatalogTable>& catalog);
// The SQL that keeps deletes from being passed on to it. Empty if none are.
std::string statements_against_deletes(const CatalogTable& table);

}  // namespace tidemark::mysql
