#include "pipeline/source.h"

#include <fmt/core.h>

#include <algorithm>

#include "postgres/table_choice.h"

namespace tidemark {
namespace {

using namespace postgres;

Connection connect_and_check(const std::string& url, const std::stop_token& stop) {
  Connection sql{url, Connection::Mode::Sql, stop};
  check_server(sql);
  // One view of the catalog, so that the fingerprint matches what was read.
  sql.query("BEGIN ISOLATION LEVEL REPEATABLE READ");
  return sql;
}

std::vector<Oid> all_members(const Catalog& catalog, const std::optional<Publication>& publication,
                             const std::string& name) {
  std::vector<Oid> tables;
  if (publication) {
    for (const auto& [oid, member] : publication->members) {
      // Partitions go by their root's name when all of them are published.
      const std::vector<Oid> lineage = catalog.lineage(oid);
      if (lineage.empty()) continue;
      tables.push_back(publication->covers(catalog, lineage.back()) ? lineage.back() : oid);
    }
  }
  if (tables.empty()) {
    throw UsageError{
        fmt::format("no tables are listed, and publication {} has none to offer", name),
        "add --table NAME, or tables = [\"NAME\"] under [source]"};
  }
  std::ranges::sort(tables, {}, [&](Oid oid) { return catalog.at(oid).name; });
  tables.erase(std::ranges::unique(tables).begin(), tables.end());
  return tables;
}

}  // namespace

SourceSetup::SourceSetup(const SourceConfig& config, const std::stop_token& stop)
    : config_{config},
      sql_{connect_and_check(config.url, stop)},
      replication_{open_replication(config.url, sql_, stop)},
      catalog_{sql_},
      existing_{find_publication(sql_, config.publication)},
      tables_{config.tables.empty() ? all_members(catalog_, existing_, config.publication)
                                    : choose_tables(catalog_, config.tables)} {
  catalog_.read_columns(sql_, tables_);
  for (const auto& filter : config.filters) {
    const auto named = [&](Oid oid) { return catalog_.at(oid).name == filter.first; };
    if (std::ranges::any_of(tables_, named)) continue;
    throw UsageError{fmt::format("row_filters or columns lists {}, which is not among the tables",
                                 filter.first.text()),
                     "correct the name, or add it to tables under [source]"};
  }
}

bool SourceSetup::existing_covers_tables() const {
  return existing_ &&
         std::ranges::all_of(tables_, [this](Oid oid) { return existing_->covers(catalog_, oid); });
}

SourceSchema SourceSetup::publish(const std::string& publication, const std::string& owner) {
  return describe(postgres::publish(sql_, catalog_,
                                    publication == config_.publication ? existing_ : std::nullopt,
                                    {publication, owner, tables_, config_.filters}));
}

SourceSchema SourceSetup::use_existing() {
  if (!existing_) broken_invariant("only a publication that exists is used");
  return describe(*existing_);
}

SourceSchema SourceSetup::describe(Publication publication) {
  SourceSchema schema{.catalog = std::move(catalog_),
                      .publication_fingerprint = publication_fingerprint(sql_, publication.name)};
  for (const Oid oid : tables_) {
    schema.tables.push_back(
        describe_table(sql_, schema.catalog, publication, schema.types, oid, schema.tables.size()));
  }
  schema.publication = std::move(publication);
  return schema;
}

}  // namespace tidemark
