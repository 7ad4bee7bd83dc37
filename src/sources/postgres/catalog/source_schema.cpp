#include "sources/postgres/catalog/source_schema.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/text.h"
#include "os/log.h"
#include "sources/postgres/catalog/gone_tables.h"
#include "sources/postgres/catalog/table_list.h"
#include "sources/postgres/catalog/unfollowed.h"
#include "sources/postgres/documents/used_code.h"

namespace tidemark::postgres {
namespace {

Connection connect_and_check(const SourceConfig& source, const std::stop_token& stop) {
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  check_server(sql, source.failover);
  sql.give_way_on_locks();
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

std::string settings_digest(const DocumentConfig& document) {
  std::string text = document.root.sql() + document.query;
  for (const DocumentLink& link : document.links)
    text += '\0' + link.table.sql() + join(link.columns) + link.query;
  return hex(sha256(text).substr(0, 8));
}

// A document whose query fails keeps its name and columns, which the sinks' settings may use.
void add_broken_document(const TableName& name, SourceSchema& schema) {
  static const auto text = std::make_shared<Type>(Type{.name = "text", .standard_name = "text"});
  const auto shape = std::make_shared<Table>();
  shape->id = schema.tables.size() + schema.gone.size();
  shape->name = name;
  for (const std::string& column : schema.working_documents[name].columns)
    shape->columns.push_back({column, text});
  schema.gone.emplace_back(SourceTable{.shape = shape, .gone_at = Lsn{}}, TableLayout{});
}

// Returns the documents that have worked with the same settings, and fail now.
std::vector<TableName> add_documents(const Config& config, Connection& sql,
                                     const SourceMemory& memory, SourceSchema& schema,
                                     const std::stop_token& stop) {
  std::vector<TableName> broken;
  if (config.documents.empty()) return broken;
  for (SourceTable& table : schema.tables) table.hidden = !asks_for(config, *table.shape);
  Connection queries = connect_for_documents(config.source.endpoint, stop);
  auto recorded = StreamRecord::of(memory).value_or(StreamRecord{}).documents;
  for (const DocumentConfig& document : config.documents) {
    const std::string digest = settings_digest(document);
    StreamRecord::WorkingDocument& working = schema.working_documents[document.name] = {digest};
    try {
      schema.documents.push_back(
          describe_document(document, queries, sql, schema.types, schema.columns, schema.tables));
      const UsedCode code = find_used_code(sql, document.query);
      working.code = code.digest;
      working.code_versions = code.versions;
      for (const Column& column : schema.documents.back().shape->columns)
        working.columns.push_back(column.name);
    } catch (const StopError& error) {
      working = recorded.try_emplace(document.name, working).first->second;
      if (working.digest != digest || !memory.delivered_tables.contains(document.name)) throw;
      broken.push_back(document.name);
      schema.problems.push_back(
          {document.name,
           fmt::format("document {} is not followed: {}", document.name.text(), error.cause()),
           fmt::format("{}, and run `tidemark reload`", error.fix())});
    }
  }
  return broken;
}

void require_filtered_tables(const SourceConfig& source, const Catalog& catalog,
                             const std::vector<Oid>& tables, const std::vector<Table>& dropped) {
  for (const auto& filter : source.filters) {
    const auto named = [&](Oid oid) { return catalog.at(oid).name == filter.first; };
    if (std::ranges::any_of(tables, named) ||
        std::ranges::count(dropped, filter.first, &Table::name) > 0)
      continue;
    throw UsageError{fmt::format("row_filters or columns lists {}, which is not among the tables",
                                 filter.first.text()),
                     "correct the name, or add it to tables under [source]"};
  }
}

constexpr const char* kOneViewOfTheCatalog = "BEGIN ISOLATION LEVEL REPEATABLE READ";

// The tables that the config asks for, undescribed, and what publication `name` says of them.
SourceSchema find_published(const Config& config, Connection& sql, const std::string& name,
                            const std::string& owner, const SourceMemory& memory,
                            const StepGuard& guard) {
  const SourceConfig& source = config.source;
  SourceSchema schema{.catalog = Catalog{sql},
                      .existing = find_publication(sql, source.publication)};
  const std::vector<Table> dropped = dropped_tables(sql, memory, schema.catalog);
  std::vector<Oid> oids = find_tables(config, schema.catalog, schema.existing, dropped);

  schema.catalog.read_columns(sql, oids);
  guard([&] { require_filtered_tables(source, schema.catalog, oids, dropped); });
  if (name != source.publication) schema.existing = find_publication(sql, name);
  schema.request = {name, owner, std::move(oids), source.filters, !source.name_partitions};
  schema.key_findings = load_key_findings(memory.key_notes);
  leave_out_unfollowable(config, sql, memory, schema);
  return schema;
}

// A query finds a table by the name that it has now, whatever the transaction's snapshot shows.
void in_one_view_of_the_catalog(Connection& sql, const std::function<void()>& work) try {
  sql.until_locks_are_free([&] {
    sql.query(kOneViewOfTheCatalog);
    work();
    sql.query("COMMIT");
  });
} catch (const SqlError& error) {
  if (error.sqlstate() != kUndefinedTable && error.sqlstate() != kUndefinedColumn) throw;
  throw RetryError{"the tables changed while they were being looked at: " + error.message()};
}

void plan_publication(const SourceConfig& source, SourceSchema& schema) {
  schema.is_published =
      schema.existing && outdated_tables(schema.catalog, schema.existing, schema.request).empty();
  schema.publication = planned_publication(source, schema);
}

// The catalog does not say what a new revision set. Where the owner is all that differs, the stream
// is taken to have had every change.
void compare_with_record(const SourceMemory& memory, SourceSchema& schema) {
  Publication& publication = schema.publication;
  const auto record = StreamRecord::of(memory);
  if (!record || !record->settings || record->publication != publication.oid) return;
  const StreamRecord::Settings& then = *record->settings;
  schema.has_new_owner = then.owner != publication.owner && then.options == publication.options();
  if (schema.has_new_owner || then.revision == publication.revision)
    publication.doubted_revision = then.doubted_revision;
}

void describe_tables(const Config& config, Connection& sql, SourceSchema& schema,
                     const SourceMemory& memory, const std::stop_token& stop,
                     const StepGuard& guard) {
  compare_with_record(memory, schema);
  schema.publication_fingerprint = publication_fingerprint(sql, schema.request.name);
  schema.database = sql.query("SELECT current_database()").front().text(0);
  schema.id = database_id(sql);
  schema.encoding = sql.server_encoding();
  schema.columns = ColumnTracker{config, memory};
  schema.columns.look(sql, schema.catalog, schema.request.tables, schema.id.name(), memory.notes);
  for (const Oid oid : schema.request.tables) {
    guard([&] {
      SourceTable table =
          describe_table(sql, schema.catalog, schema.publication, schema.key_findings, schema.types,
                         oid, schema.tables.size());
      table.shape = schema.columns.identified(oid, table.shape);
      table.hidden = is_retired_outbox(config, *table.shape);
      schema.tables.push_back(std::move(table));
    });
  }
  std::vector<TableName> broken;
  guard([&] { broken = add_documents(config, sql, memory, schema, stop); });
  describe_gone_tables(config, sql, memory, schema);
  for (const TableName& document : broken) add_broken_document(document, schema);
  account_for_the_rest(config, schema);
  if (schema.existing && !schema.publication.via_root)
    schema.possible_parents = PossibleParents{config.source, sql, schema.catalog};
}

}  // namespace

void unguarded(const std::function<void()>& step) { step(); }

Publication planned_publication(const SourceConfig& source, const SourceSchema& schema) {
  Publication planned = schema.existing.value_or(
      Publication{.name = schema.request.name,
                  .inserts = true,
                  .updates = true,
                  .deletes = true,
                  .truncates = true,
                  .generated_columns = schema.catalog.server_version() >= 180000});
  for (const Oid oid : outdated_tables(schema.catalog, schema.existing, schema.request)) {
    planned.members[oid] = planned_member(source, schema.catalog.at(oid));
    planned.listed_tables.erase(oid);
  }
  return planned;
}

const Document* document_of(const SourceSchema& schema, TableId table) {
  const auto found = std::ranges::find(schema.documents, table,
                                       [](const Document& document) { return document.shape->id; });
  return found == schema.documents.end() ? nullptr : &*found;
}

void preview_schema(const Config& config, Connection& sql, const SourceMemory& memory,
                    const std::stop_token& stop, const StepGuard& guard, const SchemaTaker& take) {
  const SourceConfig& source = config.source;
  sql.give_way_on_locks();
  in_one_view_of_the_catalog(sql, [&] {
    SourceSchema schema =
        find_published(config, sql, source.publication, source.slot, memory, guard);
    plan_publication(source, schema);
    describe_tables(config, sql, schema, memory, stop, guard);
    take(std::move(schema));
  });
}

std::vector<Problem> publishing_obstacles(Connection& sql, const SourceSchema& schema) {
  return publishing_obstacles(sql, schema.catalog, schema.existing, schema.publication,
                              schema.request);
}

SourceSetup::SourceSetup(const Config& config, const std::stop_token& stop)
    : config_{config},
      stop_{stop},
      sql_{connect_and_check(config.source, stop)},
      replication_{open_replication(config.source.endpoint, sql_, stop)},
      name_{config.source.publication},
      owner_{config.source.slot} {}

void SourceSetup::use_own_publication(std::string name, std::string owner) {
  name_ = std::move(name);
  owner_ = std::move(owner);
}

bool SourceSetup::is_published(const SourceMemory& memory) {
  bool is_done = false;
  in_one_view_of_the_catalog(sql_, [&] {
    SourceSchema schema = find_published(config_, sql_, name_, owner_, memory, unguarded);
    plan_publication(config_.source, schema);
    is_done = schema.is_published;
  });
  return is_done;
}

void SourceSetup::describe(const SourceMemory& memory, const SchemaTaker& take) {
  in_one_view_of_the_catalog(sql_, [&] {
    SourceSchema schema = find_published(config_, sql_, name_, owner_, memory, unguarded);
    plan_publication(config_.source, schema);
    if (!schema.is_published) refuse(publishing_obstacles(sql_, schema));
    describe_tables(config_, sql_, schema, memory, stop_, unguarded);
    take(std::move(schema));
  });
}

bool SourceSetup::prune(const SourceSchema& schema) {
  if (!schema.existing || !is_owned_by(*schema.existing, owner_)) return false;
  std::vector<Oid> tables = schema.request.tables;
  for (const auto& gone : schema.gone) {
    if (gone.first.is_still_listed) tables.push_back(gone.first.oid);
  }
  std::set<Oid> needed;
  for (const Oid oid : tables) {
    for (const std::vector<Oid>& family : {schema.catalog.lineage(oid), schema.catalog.tree(oid)})
      needed.insert(family.begin(), family.end());
  }
  std::vector<Oid> surplus;
  for (const auto& listed : schema.existing->listed_tables) {
    if (!needed.contains(listed.first) && schema.catalog.find(listed.first) != nullptr)
      surplus.push_back(listed.first);
  }
  return !surplus.empty() && unpublish(sql_, schema.catalog, *schema.existing, surplus);
}

// The catalog is read again, since whether it is safe to publish a table must not be old news.
void SourceSetup::publish(const SourceMemory& memory) {
  sql_.query(kOneViewOfTheCatalog);
  const SourceSchema schema = find_published(config_, sql_, name_, owner_, memory, unguarded);
  postgres::publish(sql_, schema.catalog, schema.existing, schema.request);
  sql_.query("COMMIT");
}

}  // namespace tidemark::postgres
