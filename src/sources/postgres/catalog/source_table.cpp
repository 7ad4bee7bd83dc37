#include "sources/postgres/catalog/source_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text.h"
#include "os/log.h"
#include "pgwire/server_facts.h"
#include "sources/postgres/catalog/repeated_keys.h"

namespace tidemark::postgres {
namespace {

std::set<std::string> names_of(const std::vector<CatalogColumn>& columns) {
  std::set<std::string> names;
  for (const CatalogColumn& column : columns) names.insert(column.name);
  return names;
}

// Partitions that are published under their own names each have their own column list.
std::set<std::string> published_names(const Catalog& catalog, const Publication& publication,
                                      const CatalogTable& table) {
  std::set<std::set<std::string>> lists;
  for (const Oid leaf : catalog.leaves(table.oid)) {
    lists.insert(names_of(publication.columns_of(publication.published_as(catalog, leaf))));
  }
  if (lists.size() > 1) {
    throw StopError{fmt::format("publication {} sends different columns for the partitions of {}",
                                publication.name, table.name.text()),
                    "give them all the same column list"};
  }
  return lists.empty() ? names_of(publication.columns_of(table)) : *lists.begin();
}

void require_key_in_stream(const Catalog& catalog, const Publication& publication,
                           const CatalogTable& table, const Table& shape) {
  for (const std::string& name : table.key_columns()) {
    if (!shape.find(name)) {
      throw StopError{
          fmt::format("key column {} of {} is not published: it is generated, or missing from the "
                      "column list",
                      display_identifier(name), table.name.text()),
          fmt::format("publish it, or ALTER TABLE {} REPLICA IDENTITY USING INDEX with a unique "
                      "index on published columns",
                      table.name.sql())};
    }
    if (!publication.updates && !publication.deletes) continue;
    for (const Oid oid : catalog.leaves(table.oid)) {
      const std::vector<std::string> identity = catalog.at(oid).identity_columns();
      if (identity.empty() || std::ranges::find(identity, name) != identity.end()) continue;
      throw StopError{
          fmt::format("the replica identity of partition {} lacks {}, which is in the key of {}",
                      catalog.at(oid).name.text(), display_identifier(name), table.name.text()),
          fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;", catalog.at(oid).name.sql())};
    }
  }
}

std::string identity_full_throughout(const Catalog& catalog, Oid table) {
  std::vector<std::string> statements;
  for (const Oid oid : catalog.tree(table)) {
    const CatalogTable& part = catalog.at(oid);
    if (!part.identity_full())
      statements.push_back(fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;", part.name.sql()));
  }
  return join(statements, " ");
}

// A partitioned table's updates and deletes carry only what the leaf's own identity holds.
void require_rows_told_apart(const Catalog& catalog, const Publication& publication,
                             const CatalogTable& table, const Table& shape) {
  if (!table.partitioned() || shape.logs_whole_rows || !shape.key.empty() ||
      !(publication.updates || publication.deletes))
    return;
  if (std::ranges::any_of(catalog.tree(table.oid), [&](Oid oid) {
        return !catalog.at(oid).identity_full() && !catalog.at(oid).identity_columns().empty();
      })) {
    throw StopError{fmt::format("the partitions of {} have different keys", table.name.text()),
                    identity_full_throughout(catalog, table.oid)};
  }
}

// The lowest keys show those that repeat by design, as when each partition counts from one.
// KeyGuard finds any other.
void require_unshared_keys(Connection& sql, const Catalog& catalog, const KeyFindings& findings,
                           const SourceTable& table) {
  const std::string cause =
      fmt::format("{} has its key on its partitions alone", table.shape->name.text());
  // The checks read through the root, which has privileges of its own.
  const SourceTable root{.shape = table.shape, .leaves = {{table.oid}}};
  std::vector<std::string> grants;
  for (const Problem& problem : load_obstacles(catalog, root, quoted_role(sql)))
    grants.push_back(problem.fix);
  if (!grants.empty()) {
    throw StopError{cause + ", and the role may not read it to check that none repeats",
                    join(grants, " ")};
  }
  const KeyFinding noted = findings.contains(table.oid) ? findings.at(table.oid) : KeyFinding{};
  if (shows_repeated_key(sql, table, noted.repeated)) {
    throw StopError{cause + ", and two of them share a value of it",
                    identity_full_throughout(catalog, table.oid)};
  }
}

void warn_of_table(const Catalog& catalog, const Publication& publication,
                   const SourceTable& source) {
  const CatalogTable& table = catalog.at(source.oid);
  const std::string name = table.name.text();
  for (const CatalogColumn& column : table.columns) {
    if (column.generated == 0 || source.shape->find(column.name)) continue;
    log::warn_once(fmt::format(
        "generated column {} of {} is not streamed by the server, so loads leave it out too",
        display_identifier(column.name), name));
  }
  if (source.shape->deferrable_key) {
    log::warn_once(fmt::format(
        "the primary key of {} is deferrable, so two rows can share it inside a transaction; its "
        "events have no key, and identify rows by `old`",
        name));
  }
  if (table.has_inheritance_children) {
    log::warn_once(fmt::format(
        "tables that inherit from {} are separate tables: list them to get their rows", name));
  }
  if (table.partitioned() && !publication.members.contains(table.oid)) {
    log::warn_once(
        fmt::format("publication {} names the partitions of {}, so unread changes of a partition "
                    "that is dropped or detached are lost",
                    publication.name, name),
        fmt::format(
            "publish that table, and ALTER PUBLICATION {} SET (publish_via_partition_root = true);",
            quote_identifier(publication.name)));
  }
  for (const Oid oid : catalog.tree(table.oid)) {
    const CatalogTable& leaf = catalog.at(oid);
    if (!leaf.streamable()) {
      log::warn_once(
          fmt::format("partition {} is foreign or unlogged, and is left out", leaf.name.text()));
    } else if (table.identity_full() && !leaf.identity_full() && !leaf.partitioned()) {
      log::warn_once(fmt::format("partition {} does not inherit replica identity FULL from {}, so "
                                 "its old rows hold only the key",
                                 leaf.name.text(), name),
                     fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;", leaf.name.sql()));
    }
  }
  for (const Problem& problem : blocked_writes(catalog, publication, table.oid)) {
    log::warn_once(problem.cause, problem.fix);
  }
}

}  // namespace

std::string SourceTable::leaf_array() const {
  std::vector<Oid> oids(leaves.size());
  std::ranges::transform(leaves, oids.begin(), &Leaf::oid);
  return array_literal(oids);
}

std::string SourceTable::published_rows() const {
  if (leaves.empty()) return "false";
  const auto filter_of = [](const Leaf& leaf) {
    return leaf.row_filter.empty() ? "true" : '(' + leaf.row_filter + ')';
  };
  if (!scanned().partitioned) return filter_of(leaves.front());
  std::map<std::string, std::vector<Oid>> by_filter;
  for (const Leaf& leaf : leaves) by_filter[filter_of(leaf)].push_back(leaf.oid);
  std::vector<std::string> cases;
  cases.reserve(by_filter.size());
  for (const auto& [filter, oids] : by_filter)
    cases.push_back(fmt::format("tableoid = ANY ('{}') AND {}", array_literal(oids), filter));
  return fmt::format("({})", join(cases, " OR "));
}

SourceTable describe_table(Connection& sql, const Catalog& catalog, const Publication& publication,
                           const KeyFindings& findings, TypeCatalog& types, Oid oid, TableId id) {
  const CatalogTable& table = catalog.at(oid);
  const std::set<std::string> published = published_names(catalog, publication, table);
  const std::vector<std::string> key = table.key_columns();

  const auto shape = std::make_shared<Table>();
  shape->id = id;
  shape->name = table.name;
  shape->relation = oid;
  for (const Oid above : catalog.lineage(table.parent))
    shape->ancestors.push_back(catalog.at(above).name);
  shape->logs_whole_rows = std::ranges::all_of(
      catalog.leaves(oid), [&](Oid leaf) { return catalog.at(leaf).identity_full(); });
  shape->deferrable_key = table.deferrable_primary_key && key.empty();
  shape->partitioned = table.partitioned();
  for (const CatalogColumn& column : table.columns) {
    if (!published.contains(column.name)) continue;
    if (std::ranges::find(key, column.name) != key.end()) {
      shape->key.push_back(shape->columns.size());
    }
    auto type = types.resolve(sql, column.type);
    if (!type) throw RetryError{fmt::format("{} changed while starting", table.name.text())};
    shape->columns.push_back({.name = column.name,
                              .type = std::move(type),
                              .type_modifier = column.type_modifier,
                              .number = column.number});
  }
  table.add_constraints(*shape);
  require_key_in_stream(catalog, publication, table, *shape);
  require_rows_told_apart(catalog, publication, table, *shape);

  SourceTable source{.oid = oid, .listing = publication.listing_of(catalog, oid), .shape = shape};
  for (const Oid leaf : catalog.leaves(oid)) {
    source.leaves.push_back(
        {leaf, publication.members.at(publication.published_as(catalog, leaf).oid).row_filter});
    if (!table.key_of_leaves.empty() && !catalog.at(leaf).key_columns().empty())
      source.keyed_leaf = leaf;
  }
  source.may_repeat_keys = source.keyed_leaf && !key_decides_partition(sql, catalog, table);
  if (source.may_repeat_keys) require_unshared_keys(sql, catalog, findings, source);
  return source;
}

void warn_of_omissions(const Catalog& catalog, const Publication& publication,
                       const std::vector<SourceTable>& tables) {
  std::vector<std::string> missing;
  if (!publication.inserts) missing.emplace_back("insert");
  if (!publication.updates) missing.emplace_back("update");
  if (!publication.deletes) missing.emplace_back("delete");
  if (!publication.truncates) missing.emplace_back("truncate");
  if (!missing.empty()) {
    log::warn_once(
        fmt::format("publication {} omits {}, so those changes never arrive", publication.name,
                    join(missing)),
        fmt::format("ALTER PUBLICATION {} SET (publish = 'insert, update, delete, truncate');",
                    quote_identifier(publication.name)));
  }
  for (const SourceTable& table : tables) {
    if (!table.is_document()) warn_of_table(catalog, publication, table);
  }
}

std::vector<Problem> load_obstacles(const Catalog& catalog, const SourceTable& table,
                                    const std::string& quoted_role) {
  std::vector<Problem> problems;
  for (const SourceTable::Leaf& part : table.leaves) {
    const CatalogTable& leaf = catalog.at(part.oid);
    const std::string cause = fmt::format("role {} cannot load {}", quoted_role, leaf.name.text());
    if (!leaf.schema_usable) {
      problems.push_back({cause + ": no access to its schema",
                          fmt::format("GRANT USAGE ON SCHEMA {} TO {};",
                                      quote_identifier(leaf.name.schema), quoted_role)});
    }
    if (std::ranges::any_of(leaf.columns, [&](const CatalogColumn& column) {
          return !column.readable && table.scanned().find(column.name).has_value();
        })) {
      problems.push_back({cause + ": no SELECT privilege",
                          fmt::format("GRANT SELECT ON {} TO {};", leaf.name.sql(), quoted_role)});
    }
    if (leaf.hides_rows) {
      problems.push_back({cause + ": row security would hide rows that the stream delivers",
                          fmt::format("ALTER ROLE {} BYPASSRLS;", quoted_role)});
    }
  }
  return problems;
}

}  // namespace tidemark::postgres
