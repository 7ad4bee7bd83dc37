#include "sources/postgres/catalog/possible_parents.h"

#include <algorithm>
#include <set>

#include "sources/lookalikes/likeness.h"
#include "sources/postgres/catalog/catalog_look.h"
#include "sources/postgres/visibility.h"

namespace tidemark::postgres {
namespace {

// A column that has been altered since the change may have had any name then, or none. That doubt
// counts only for a table that is older than the partition.
bool could_have_had(Oid oid, const CatalogLook::Relation& parent, const TableLayout& partition,
                    Xid writer) {
  std::set<std::string> unexplained;
  for (const auto& [number, column] : partition.columns) unexplained.insert(column.name);
  std::size_t altered = 0;
  for (const CatalogLook::Attribute& attribute : parent.attributes) {
    if (!attribute.dropped && unexplained.erase(attribute.name) > 0) continue;
    if (oid < partition.oid && !attribute.predates_slot && !precedes(attribute.version, writer)) {
      ++altered;
    } else if (!attribute.dropped && attribute.is_surely_sent) {
      return false;
    }
  }
  return unexplained.size() <= altered;
}

}  // namespace

PossibleParents::PossibleParents(const SourceConfig& source, Connection& sql,
                                 const Catalog& catalog) {
  std::vector<Oid> oids;
  std::set<TableName> names;
  for (const auto& [oid, table] : catalog.tables()) {
    if (table.partitioned()) oids.push_back(oid);
    names.insert(table.name);
  }
  if (!oids.empty()) partitioned_ = look_at_columns(sql, oids, source.slot, source.publication);
  for (const TablePattern& pattern : source.exclude_tables) {
    if (const auto name = pattern.exact(); name && !names.contains(*name))
      missing_.push_back(*name);
  }
}

std::vector<TableName> PossibleParents::of(const TableName& name, const TableLayout& layout,
                                           Xid writer) const {
  std::set<TableName> all;
  std::set<TableName> namesakes;
  for (const auto& [oid, parent] : partitioned_.tables) {
    if (oid == layout.oid || !could_have_had(oid, parent, layout, writer)) continue;
    const bool is_namesake = is_named_after(name, parent.name);
    for (Oid above = oid; partitioned_.tables.contains(above);
         above = partitioned_.tables.at(above).parent)
      (is_namesake ? namesakes : all).insert(partitioned_.tables.at(above).name);
  }
  for (const TableName& missing : missing_) {
    if (is_named_after(name, missing)) namesakes.insert(missing);
  }
  const std::set<TableName>& found = namesakes.empty() ? all : namesakes;
  return {found.begin(), found.end()};
}

}  // namespace tidemark::postgres
