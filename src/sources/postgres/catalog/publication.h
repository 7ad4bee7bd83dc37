#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sources/postgres/catalog/catalog.h"

namespace tidemark::postgres {

// A publication as it stands in the catalog.
struct Publication {
  // A table under whose name changes are sent.
  struct Member {
    // The WHERE expression, or empty if all rows are published.
    std::string row_filter;
    // The attribute numbers that the row filter reads.
    std::set<int> filter_columns;
    std::optional<std::set<int>> column_list;
  };

  Oid oid = 0;
  std::string name;
  std::string comment;
  bool inserts = false;
  bool updates = false;
  bool deletes = false;
  bool truncates = false;
  bool generated_columns = false;
  bool via_root = false;
  std::map<Oid, Member> members;
  // The OIDs of the catalog rows that list a table or a schema.
  std::map<Oid, Oid> listed_tables;
  std::map<std::string, Oid> listed_schemas;
  // By table, the transaction that listed it.
  std::map<Oid, std::uint32_t> listed_in;
  // The transaction that last set its options, name or owner.
  std::uint32_t revision = 0;
  // The last revision that may have kept changes out of the stream.
  std::uint32_t doubted_revision = 0;
  Oid owner = 0;

  // The publication's name and options as one text, for comparison.
  [[nodiscard]] std::string options() const;

  // A fingerprint that differs after anything that could have kept some of the table's changes out
  // of the stream, even if since undone: leaving the publication, another filter, an omitted
  // operation.
  [[nodiscard]] std::uint64_t listing_of(const Catalog& catalog, Oid table) const;
  // The member that publishes this leaf's rows: the leaf or a table above it. Zero if none does.
  [[nodiscard]] Oid member_for(const Catalog& catalog, Oid leaf) const;
  // That member, for a leaf that is taken to be published. Throws RetryError if it has none.
  [[nodiscard]] const CatalogTable& published_as(const Catalog& catalog, Oid leaf) const;
  // Whether every change to `table` is published.
  [[nodiscard]] bool covers(const Catalog& catalog, Oid table) const;
  [[nodiscard]] std::vector<CatalogColumn> columns_of(const CatalogTable& member) const;
};

std::optional<Publication> find_publication(Connection& sql, const std::string& name);

// A fingerprint that differs once the publication is dropped, recreated or altered. Cheap enough to
// poll.
std::string publication_fingerprint(Connection& sql, const std::string& name);

// Has changes sent on this connection as the Assembler expects them (see server_text.h), and gives
// pgoutput's publication_names as SQL.
std::string prepare_for_pgoutput(Connection& sql, const std::string& publication);

void drop_publication(Connection& sql, const std::string& name);

}  // namespace tidemark::postgres
