#include "pipeline/source.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/log.h"
#include "pipeline/state/state_store.h"
#include "pipeline/table_list.h"

namespace tidemark {
namespace {

using namespace postgres;

Connection connect_and_check(const SourceConfig& source, const std::stop_token& stop) {
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  check_server(sql, source.failover);
  // One view of the catalog, so that the fingerprint matches what was read.
  sql.query("BEGIN ISOLATION LEVEL REPEATABLE READ");
  return sql;
}

// What our own publication would say of a table.
Publication::Member planned_member(const SourceConfig& source, const CatalogTable& table) {
  Publication::Member member;
  const auto filter = source.filters.find(table.name);
  if (filter == source.filters.end() || filter->second.columns.empty()) return member;
  std::set<int> numbers;
  for (const CatalogColumn& column : table.columns) {
    if (std::ranges::count(filter->second.columns, column.name) > 0) numbers.insert(column.number);
  }
  member.column_list = std::move(numbers);
  return member;
}

std::vector<Document> add_documents(const Config& config, Connection& sql, TypeCatalog& types,
                                    std::vector<SourceTable>& tables, const std::stop_token& stop) {
  if (config.documents.empty()) return {};
  for (SourceTable& table : tables) table.hidden = !asks_for(config, *table.shape);
  Connection queries = connect_for_documents(config.source.endpoint, stop);
  std::vector<Document> documents;
  documents.reserve(config.documents.size());
  for (const DocumentConfig& document : config.documents)
    documents.push_back(describe_document(document, queries, sql, types, tables));
  return documents;
}

bool is_only_matched(const Config& config, const CatalogTable& table) {
  const auto names_it = [&](const TablePattern& pattern) { return pattern.exact() == table.name; };
  const auto reads_it = [&](const DocumentConfig& document) {
    return document.root == table.name ||
           std::ranges::count(document.links, table.name, &DocumentLink::table) > 0;
  };
  return table.parent == 0 && any_matches(config.source.tables, table.name) &&
         std::ranges::none_of(config.source.tables, names_it) &&
         std::ranges::none_of(config.documents, reads_it) &&
         !(config.outbox && any_matches(config.outbox->tables, table.name));
}

// No sink has had a table of that name, and others that its pattern matches are followed.
bool is_newcomer(const SourceConfig& source, const State& state, const CatalogTable& table) {
  for (const auto& [name, sink] : state.sinks) {
    if (sink.tables.contains(table.name)) return false;
  }
  bool has_neighbours = false;
  for (const auto& [name, layout] : state.layouts) {
    if (name == table.name || layout.oid == table.oid) return false;
    for (const TablePattern& pattern : source.tables)
      has_neighbours = has_neighbours || (pattern.matches(table.name) && pattern.matches(name));
  }
  return has_neighbours;
}

// Someone's new scratch table that happens to match a glob must not stop a pipeline that has run.
void pass_over_unpublished(const Config& config, Connection& sql, const Catalog& catalog,
                           const std::optional<Publication>& existing, std::vector<Oid>& tables,
                           const std::stop_token& stop) {
  const auto is_unpublished = [&](Oid oid) {
    return existing && !existing->covers(catalog, oid) && is_only_matched(config, catalog.at(oid));
  };
  if (!existing || std::ranges::none_of(tables, is_unpublished)) return;
  const bool is_ours = is_owned_by(*existing, config.source.slot);
  const std::vector<TableName> publishable = publishable_tables(sql, existing->name);
  const auto stored = is_ours ? std::nullopt : StateStore::peek(config, stop);
  std::erase_if(tables, [&](Oid oid) {
    const CatalogTable& table = catalog.at(oid);
    const bool must_wait = is_ours ? std::ranges::count(publishable, table.name) == 0
                                   : stored && is_newcomer(config.source, stored->state, table);
    if (!must_wait || !is_unpublished(oid)) return false;
    log::warn_once(
        fmt::format("passing over {} until {}", table.name.text(),
                    is_ours ? "it has a primary key or a replica identity, and this role owns it"
                            : "it is added to publication " + existing->name));
    return true;
  });
}

void require_filtered_tables(const SourceConfig& source, const Catalog& catalog,
                             const std::vector<Oid>& tables) {
  for (const auto& filter : source.filters) {
    const auto named = [&](Oid oid) { return catalog.at(oid).name == filter.first; };
    if (std::ranges::any_of(tables, named)) continue;
    throw UsageError{fmt::format("row_filters or columns lists {}, which is not among the tables",
                                 filter.first.text()),
                     "correct the name, or add it to tables under [source]"};
  }
}

}  // namespace

const Document* document_of(const SourceSchema& schema, TableId table) {
  const auto found = std::ranges::find(schema.documents, table,
                                       [](const Document& document) { return document.shape->id; });
  return found == schema.documents.end() ? nullptr : &*found;
}

const std::vector<std::size_t>& source_key_of(const SourceSchema& schema, TableId table) {
  const Document* const document = document_of(schema, table);
  return document == nullptr ? schema.tables[table].shape->key : document->root_key;
}

SourceSchema preview_schema(const Config& config, const std::stop_token& stop,
                            const StepGuard& guard) {
  const SourceConfig& source = config.source;
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  sql.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  SourceSchema schema{.catalog = Catalog{sql},
                      .database = sql.query("SELECT current_database()").front().text(0),
                      .id = database_id(sql)};
  Catalog& catalog = schema.catalog;
  const std::optional<Publication> existing = find_publication(sql, source.publication);
  std::vector<Oid> oids = find_tables(config, catalog, existing);
  pass_over_unpublished(config, sql, catalog, existing, oids, stop);
  catalog.read_columns(sql, oids);
  guard([&] { require_filtered_tables(source, catalog, oids); });

  const bool theirs = existing && !is_owned_by(*existing, source.slot);
  Publication& publication = schema.publication =
      existing.value_or(Publication{.name = source.publication,
                                    .inserts = true,
                                    .updates = true,
                                    .deletes = true,
                                    .truncates = true,
                                    .generated_columns = sql.server_version() >= 180000});
  for (const Oid oid : oids) {
    if (!theirs || !publication.covers(catalog, oid)) {
      publication.members[oid] = planned_member(source, catalog.at(oid));
    }
    guard([&] {
      schema.tables.push_back(
          describe_table(sql, catalog, publication, schema.types, oid, schema.tables.size()));
    });
  }
  guard([&] { schema.documents = add_documents(config, sql, schema.types, schema.tables, stop); });
  return schema;
}

SourceSetup::SourceSetup(const Config& config, const std::stop_token& stop)
    : config_{config},
      source_{config.source},
      stop_{stop},
      sql_{connect_and_check(source_, stop)},
      replication_{open_replication(source_.endpoint, sql_, stop)},
      catalog_{sql_},
      existing_{find_publication(sql_, source_.publication)},
      tables_{find_tables(config, catalog_, existing_)} {
  pass_over_unpublished(config, sql_, catalog_, existing_, tables_, stop);
  catalog_.read_columns(sql_, tables_);
  require_filtered_tables(source_, catalog_, tables_);
}

bool SourceSetup::existing_covers_tables() const {
  return existing_ &&
         std::ranges::all_of(tables_, [this](Oid oid) { return existing_->covers(catalog_, oid); });
}

SourceSchema SourceSetup::publish(const std::string& publication, const std::string& owner) {
  return describe(postgres::publish(
      sql_, catalog_, publication == source_.publication ? existing_ : std::nullopt,
      {publication, owner, tables_, source_.filters, !source_.name_partitions}));
}

SourceSchema SourceSetup::use_existing() {
  if (!existing_) broken_invariant("only a publication that exists is used");
  return describe(*existing_);
}

SourceSchema SourceSetup::describe(Publication publication) {
  SourceSchema schema{.catalog = std::move(catalog_),
                      .publication_fingerprint = publication_fingerprint(sql_, publication.name),
                      .database = sql_.query("SELECT current_database()").front().text(0),
                      .id = database_id(sql_)};
  for (const Oid oid : tables_) {
    schema.tables.push_back(
        describe_table(sql_, schema.catalog, publication, schema.types, oid, schema.tables.size()));
  }
  schema.documents = add_documents(config_, sql_, schema.types, schema.tables, stop_);
  schema.publication = std::move(publication);
  return schema;
}

}  // namespace tidemark
