#include "sources/postgres/catalog/publication.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "pgwire/server_text.h"

namespace tidemark::postgres {
namespace {

void read_members(Connection& sql, Publication& publication) {
  // PostgreSQL 14 has neither row filters nor column lists.
  const bool has_filters = sql.server_version() >= 150000;
  const std::string members = fmt::format(
      "SELECT c.oid, {} FROM pg_publication_tables t"
      "  JOIN pg_namespace n ON n.nspname = t.schemaname"
      "  JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename"
      " WHERE t.pubname = $1",
      has_filters ? "t.rowfilter" : "NULL");
  for (const ResultRow& row : sql.query(members, {publication.name})) {
    publication.members[row.oid(0)].row_filter = row.text(1);
  }

  const std::string listings =
      fmt::format("SELECT prrelid, oid, {}, xmin FROM pg_publication_rel WHERE prpubid = $1",
                  has_filters ? "prattrs, array_to_string(ARRAY(SELECT m[1] FROM regexp_matches("
                                "prqual::text, ':varattno (\\d+)', 'g') AS m), ' ')"
                              : "NULL, NULL");
  for (const ResultRow& row : sql.query(listings, {std::to_string(publication.oid)})) {
    publication.listed_tables[row.oid(0)] = row.oid(1);
    publication.listed_in[row.oid(0)] = row.number<std::uint32_t>(4);
    const auto member = publication.members.find(row.oid(0));
    if (member == publication.members.end()) continue;
    if (!row.text(2).empty()) member->second.column_list = numbers_in(row.text(2));
    if (!member->second.row_filter.empty()) member->second.filter_columns = numbers_in(row.text(3));
  }
}

// Without publish_via_partition_root the server lists only partitions, so a table that has none yet
// would seem to be missing. Zero stands for the listing that FOR ALL TABLES does not have.
void list_partitioned_tables(Connection& sql, Publication& publication) {
  for (const ResultRow& row : sql.query("SELECT oid FROM pg_class WHERE relkind = 'p'"))
    publication.listed_tables[row.oid(0)] = 0;
}

void read_schemas(Connection& sql, Publication& publication) {
  if (sql.server_version() < 150000) return;
  for (const ResultRow& row :
       sql.query("SELECT nspname, p.oid FROM pg_publication_namespace p"
                 "  JOIN pg_namespace n ON n.oid = pnnspid WHERE pnpubid = $1",
                 {std::to_string(publication.oid)})) {
    publication.listed_schemas[row.text(0)] = row.oid(1);
  }
}

}  // namespace

std::uint64_t Publication::listing_of(const Catalog& catalog, Oid table) const {
  std::set<Oid> rows;
  const auto collect = [&](const std::vector<Oid>& tables) {
    for (const Oid listed : tables) {
      const auto by_name = listed_tables.find(listed);
      const auto by_schema = listed_schemas.find(catalog.at(listed).name.schema);
      if (by_name != listed_tables.end()) {
        rows.insert(by_name->second);
      } else if (by_schema != listed_schemas.end()) {
        rows.insert(by_schema->second);
      }
    }
  };
  collect(catalog.lineage(table));
  if (rows.empty()) collect(catalog.tree(table));
  return std::uint64_t{doubted_revision} << 32U | std::accumulate(rows.begin(), rows.end(), Oid{0});
}

std::string Publication::options() const {
  return fmt::format("{:d}{:d}{:d}{:d}{:d}{:d} {}", inserts, updates, deletes, truncates,
                     generated_columns, via_root, name);
}

Oid Publication::member_for(const Catalog& catalog, Oid leaf) const {
  Oid topmost = 0;
  for (const Oid table : catalog.lineage(leaf)) {
    if (members.contains(table)) topmost = table;
  }
  return topmost;
}

// The server lists the members as they are now, whatever the transaction's snapshot shows.
const CatalogTable& Publication::published_as(const Catalog& catalog, Oid leaf) const {
  const Oid member = member_for(catalog, leaf);
  if (member == 0)
    throw RetryError{fmt::format("{} has just left the publication", catalog.at(leaf).name.text())};
  return catalog.at(member);
}

bool Publication::covers(const Catalog& catalog, Oid table) const {
  // Changes sent under the name of a table above it cannot be told from its siblings'.
  if (const Oid member = member_for(catalog, table); member != 0) return member == table;
  const std::vector<Oid> leaves = catalog.leaves(table);
  if (leaves.empty())
    return listed_tables.contains(table) || listed_schemas.contains(catalog.at(table).name.schema);
  return std::ranges::all_of(leaves, [&](Oid leaf) { return member_for(catalog, leaf) != 0; });
}

std::vector<CatalogColumn> Publication::columns_of(const CatalogTable& member) const {
  const auto found = members.find(member.oid);
  std::vector<CatalogColumn> columns = member.columns;
  std::erase_if(columns, [&](const CatalogColumn& column) {
    if (found != members.end()) {
      if (const auto& list = found->second.column_list) return !list->contains(column.number);
    }
    return column.generated == 's' ? !generated_columns : column.generated != 0;
  });
  return columns;
}

std::optional<Publication> find_publication(Connection& sql, const std::string& name) {
  const Result result = sql.query(
      "SELECT oid, obj_description(oid, 'pg_publication'), pubinsert, pubupdate, pubdelete,"
      "       pubtruncate, to_jsonb(p) ->> 'pubgencols' = 's', xmin, pubviaroot, pubowner,"
      "       puballtables"
      "  FROM pg_publication p WHERE pubname = $1",
      {name});
  if (result.empty()) return std::nullopt;
  const ResultRow row = result.front();
  Publication publication{.oid = row.oid(0),
                          .name = name,
                          .comment = row.text(1),
                          .inserts = row.flag(2),
                          .updates = row.flag(3),
                          .deletes = row.flag(4),
                          .truncates = row.flag(5),
                          .generated_columns = row.flag(6),
                          .via_root = row.flag(8)};
  publication.revision = publication.doubted_revision = row.number<std::uint32_t>(7);
  publication.owner = row.oid(9);
  read_members(sql, publication);
  read_schemas(sql, publication);
  if (row.flag(10) && !publication.via_root) list_partitioned_tables(sql, publication);
  return publication;
}

std::string publication_fingerprint(Connection& sql, const std::string& name) {
  // A new listing always has a higher OID than the one it replaces, so the sum changes.
  const std::string query = fmt::format(
      "SELECT concat(oid, xmin, (SELECT (count(*), sum(oid::int8)) FROM pg_publication_rel"
      "                   WHERE prpubid = p.oid){}) FROM pg_publication p WHERE pubname = $1",
      sql.server_version() >= 150000
          ? ", (SELECT sum(oid::int8) FROM pg_publication_namespace WHERE pnpubid = p.oid)"
          : "");
  const Result result = sql.query(query, {name});
  return result.empty() ? "" : result.front().text(0);
}

std::string prepare_for_pgoutput(Connection& sql, const std::string& publication) {
  const std::string name = quote_identifier(publication);
  if (!ServerText::needs_conversion_here(sql.server_encoding())) return quote_literal(name);
  sql.query("SET client_encoding = 'SQL_ASCII'");
  // What we send is not converted any more, either.
  return quote_literal(
      sql.query(fmt::format("SELECT convert_from('\\x{}', 'UTF8')", hex(name))).front().text(0));
}

void drop_publication(Connection& sql, const std::string& name) {
  sql.query(fmt::format("DROP PUBLICATION IF EXISTS {}", quote_identifier(name)));
}

}  // namespace tidemark::postgres
