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

std::vector<Oid> find_tables(const SourceConfig& config, const Catalog& catalog,
                             const std::optional<Publication>& publication) {
  return config.tables.empty() ? all_members(catalog, publication, config.publication)
                               : choose_tables(catalog, config.tables);
}

// What our own publication would say of a table.
Publication::Member planned_member(const SourceConfig& config, const CatalogTable& table) {
  Publication::Member member;
  const auto filter = config.filters.find(table.name);
  if (filter == config.filters.end() || filter->second.columns.empty()) return member;
  std::set<int> numbers;
  for (const CatalogColumn& column : table.columns) {
    if (std::ranges::count(filter->second.columns, column.name) > 0) numbers.insert(column.number);
  }
  member.column_list = std::move(numbers);
  return member;
}

}  // namespace

std::vector<SourceTable> preview_tables(const SourceConfig& config, const std::stop_token& stop) {
  Connection sql{config.url, Connection::Mode::Sql, stop};
  sql.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  Catalog catalog{sql};
  const std::optional<Publication> existing = find_publication(sql, config.publication);
  const std::vector<Oid> oids = find_tables(config, catalog, existing);
  catalog.read_columns(sql, oids);

  const bool theirs = existing && !is_owned_by(*existing, config.slot);
  Publication publication =
      existing.value_or(Publication{.generated_columns = sql.server_version() >= 180000});
  TypeCatalog types;
  std::vector<SourceTable> tables;
  for (const Oid oid : oids) {
    if (!theirs || !publication.covers(catalog, oid)) {
      publication.members[oid] = planned_member(config, catalog.at(oid));
    }
    tables.push_back(describe_table(sql, catalog, publication, types, oid, tables.size()));
  }
  return tables;
}

SourceSetup::SourceSetup(const SourceConfig& config, const std::stop_token& stop)
    : config_{config},
      sql_{connect_and_check(config.url, stop)},
      replication_{open_replication(config.url, sql_, stop)},
      catalog_{sql_},
      existing_{find_publication(sql_, config.publication)},
      tables_{find_tables(config, catalog_, existing_)} {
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
