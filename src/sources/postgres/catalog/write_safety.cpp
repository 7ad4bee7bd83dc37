#include "sources/postgres/catalog/write_safety.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/text.h"

namespace tidemark::postgres {
namespace {

std::optional<Problem> problem_with(const CatalogTable& leaf, const CatalogTable& member,
                                    const Publication& publication, int server_version) {
  const Publication::Member& terms = publication.members.at(member.oid);
  const std::vector<std::string> identity = leaf.identity_columns();
  const auto in_identity = [&](const CatalogColumn& column) {
    return std::ranges::find(identity, column.name) != identity.end();
  };
  const std::string make_full =
      fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;", leaf.name.sql());

  if (identity.empty() && !leaf.identity_full()) {
    if (leaf.deferrable_primary_key) return Problem{"its primary key is deferrable", make_full};
    return Problem{
        "it has no replica identity",
        fmt::format("give it a primary key under the default identity, or {}", make_full)};
  }
  if (terms.column_list && leaf.identity_full()) {
    return Problem{
        "a column list cannot go with replica identity FULL",
        fmt::format("remove the column list, or ALTER TABLE {} REPLICA IDENTITY DEFAULT;",
                    leaf.name.sql())};
  }
  const std::vector<CatalogColumn> published = publication.columns_of(member);
  for (const CatalogColumn& column : member.columns) {
    const std::string name = display_identifier(column.name);
    if (terms.filter_columns.contains(column.number) && !in_identity(column)) {
      return Problem{
          fmt::format("its row filter reads {}, which is not in the replica identity", name),
          make_full};
    }
    if (!in_identity(column) || std::ranges::find(published, column) != published.end()) continue;
    if (terms.column_list) {
      return Problem{
          fmt::format("its column list lacks {}, which is in the replica identity", name),
          "add that column to the list"};
    }
    if (server_version >= 180000) {
      return Problem{
          fmt::format("its replica identity holds {}, a generated column that is not sent", name),
          fmt::format("ALTER TABLE {} REPLICA IDENTITY USING INDEX with a unique index that leaves "
                      "it out",
                      leaf.name.sql())};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Problem> blocked_writes(const Catalog& catalog, const Publication& publication,
                                    Oid table) {
  std::vector<Problem> problems;
  if (!publication.updates && !publication.deletes) return problems;
  for (const Oid oid : catalog.leaves(table)) {
    const CatalogTable& leaf = catalog.at(oid);
    const CatalogTable& member = publication.published_as(catalog, oid);
    if (auto problem = problem_with(leaf, member, publication, catalog.server_version())) {
      problem->cause = fmt::format("UPDATE and DELETE on {} fail while it is published, because {}",
                                   leaf.name.text(), problem->cause);
      problems.push_back(std::move(*problem));
    }
  }
  return problems;
}

}  // namespace tidemark::postgres
