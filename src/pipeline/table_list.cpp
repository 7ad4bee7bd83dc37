#include "pipeline/table_list.h"

#include <fmt/core.h>

#include <algorithm>

#include "postgres/table_choice.h"

namespace tidemark {
namespace {

using postgres::Catalog;
using postgres::Publication;

std::vector<Oid> all_members(const Catalog& catalog, const Publication& publication) {
  std::vector<Oid> tables;
  for (const auto& [oid, member] : publication.members) {
    // Partitions go by their root's name when all of them are published.
    const std::vector<Oid> lineage = catalog.lineage(oid);
    if (lineage.empty()) continue;
    tables.push_back(publication.covers(catalog, lineage.back()) ? lineage.back() : oid);
  }
  return tables;
}

std::vector<Oid> all_leaves(const Catalog& catalog, const std::vector<Oid>& tables) {
  std::vector<Oid> leaves;
  for (const Oid oid : tables) std::ranges::copy(catalog.leaves(oid), std::back_inserter(leaves));
  return leaves;
}

}  // namespace

std::vector<Oid> find_tables(const Config& config, const Catalog& catalog,
                             const std::optional<Publication>& publication) {
  const SourceConfig& source = config.source;
  std::vector<Oid> tables = source.tables.empty() && publication
                                ? all_members(catalog, *publication)
                                : postgres::choose_tables(catalog, source.tables);
  if (config.outbox) {
    std::ranges::copy(postgres::choose_tables(catalog, config.outbox->tables),
                      std::back_inserter(tables));
  }
  if (source.name_partitions && !(publication && publication->via_root))
    tables = all_leaves(catalog, tables);
  std::erase_if(tables,
                [&](Oid oid) { return any_matches(source.exclude_tables, catalog.at(oid).name); });
  if (tables.empty() && !(config.outbox && config.outbox->message_prefix)) {
    throw UsageError{source.tables.empty()
                         ? fmt::format("no tables are listed, and publication {} has none to offer",
                                       source.publication)
                         : "the lists of tables leave no table",
                     "add --table NAME, or tables = [\"NAME\"] under [source]"};
  }
  std::ranges::sort(tables, {}, [&](Oid oid) { return catalog.at(oid).name; });
  tables.erase(std::ranges::unique(tables).begin(), tables.end());
  return tables;
}

bool asks_for(const Config& config, const TableName& name) {
  const SourceConfig& source = config.source;
  return (source.tables.empty() || any_matches(source.tables, name) ||
          (config.outbox && config.outbox->holds(name))) &&
         !any_matches(source.exclude_tables, name);
}

}  // namespace tidemark
