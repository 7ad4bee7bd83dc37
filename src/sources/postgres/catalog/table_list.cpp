#include "sources/postgres/catalog/table_list.h"

#include <fmt/core.h>

#include <algorithm>

#include "sources/postgres/catalog/table_choice.h"

namespace tidemark::postgres {
namespace {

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

bool takes_whole_publication(const Config& config) {
  return config.source.tables.empty() && config.documents.empty();
}

void add_named(const Catalog& catalog, const TableName& name, const std::vector<Table>& dropped,
               std::vector<Oid>& tables) {
  if (const auto pattern = TablePattern::parse(name.sql())) {
    std::ranges::copy(choose_tables(catalog, {*pattern}, dropped), std::back_inserter(tables));
  }
}

// As in Debezium, a regular expression that matches only a partitioned table leaves its partitions.
bool is_excluded(const SourceConfig& source, const Table& table) {
  return std::ranges::any_of(source.exclude_tables, [&](const TablePattern& pattern) {
    return pattern.is_regex() ? pattern.matches(table.name) : table.is_among({pattern});
  });
}

}  // namespace

std::vector<Oid> find_tables(const Config& config, const Catalog& catalog,
                             const std::optional<Publication>& publication,
                             const std::vector<Table>& dropped) {
  const SourceConfig& source = config.source;
  std::vector<Oid> tables = takes_whole_publication(config) && publication
                                ? all_members(catalog, *publication)
                                : choose_tables(catalog, source.tables, dropped);
  if (config.outbox) {
    std::ranges::copy(choose_tables(catalog, config.outbox->tables, dropped),
                      std::back_inserter(tables));
  }
  for (const DocumentConfig& document : config.documents) {
    add_named(catalog, document.root, dropped, tables);
    for (const DocumentLink& link : document.links) add_named(catalog, link.table, dropped, tables);
  }
  if (source.name_partitions && !(publication && publication->via_root))
    tables = all_leaves(catalog, tables);
  std::erase_if(tables, [&](Oid oid) {
    return is_excluded(source, named_table(catalog, catalog.at(oid).name, catalog.lineage(oid)));
  });
  if (tables.empty() && !(config.outbox && config.outbox->message_prefix) &&
      (dropped.empty() || config.documents.empty()) &&
      std::ranges::none_of(dropped, [&](const Table& table) { return asks_for(config, table); })) {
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

Table named_table(const Catalog& catalog, const TableName& name, const std::vector<Oid>& lineage) {
  Table table;
  table.name = name;
  for (std::size_t i = 1; i < lineage.size(); ++i) {
    if (const auto* const above = catalog.find(lineage[i])) table.ancestors.push_back(above->name);
  }
  return table;
}

bool is_read_by_a_document(const Config& config, const TableName& table) {
  return std::ranges::any_of(config.documents, [&](const DocumentConfig& document) {
    return document.root == table ||
           std::ranges::count(document.links, table, &DocumentLink::table) > 0;
  });
}

bool is_retired_outbox(const Config& config, const Table& table) {
  return takes_whole_publication(config) && config.outbox && !config.outbox->holds(table) &&
         is_or_was_among(table, config.outbox->tables);
}

bool asks_for(const Config& config, const Table& table) {
  return (takes_whole_publication(config) || table.is_among(config.source.tables) ||
          (config.outbox && config.outbox->holds(table))) &&
         !is_excluded(config.source, table);
}

}  // namespace tidemark::postgres
