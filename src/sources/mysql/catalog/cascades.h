#pragma once

#include <map>
#include <set>

#include "sources/mysql/catalog/catalog.h"

namespace tidemark::mysql {

// Changes to a table that foreign keys pass on to another, where the binlog does not show it.
struct Cascade {
  bool on_delete = false;
  // The columns whose update cascades.
  std::set<std::string> on_update;

  friend bool operator==(const Cascade&, const Cascade&) = default;
};

// The cascades that reach `table`, keyed by the table that is changed first. That may be `table`
// itself, or a distant ancestor.
std::map<TableName, Cascade> cascades_into(const CatalogTable& table,
                                           const std::map<TableName, CatalogTable>& catalog);
// The DDL that removes the table's ON DELETE actions. Empty if it has none.
std::string statements_against_deletes(const CatalogTable& table);

}  // namespace tidemark::mysql
