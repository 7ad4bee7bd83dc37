#include "sources/postgres/documents/document.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/packed_row.h"
#include "sources/postgres/catalog/column_tracker.h"
#include "sources/postgres/documents/locked_tables.h"
#include "sources/postgres/documents/used_code.h"

namespace tidemark::postgres {
namespace {

const SourceTable& table_named(const std::vector<SourceTable>& tables, const TableName& name) {
  const auto found =
      std::ranges::find(tables, name, [](const SourceTable& table) { return table.shape->name; });
  if (found != tables.end() && !found->is_document()) return *found;
  throw UsageError{
      fmt::format("a document reads {}, which is not among the source's tables", name.text()),
      "name a partitioned table by its root, and do not exclude it"};
}

// With no keys, so that it gives only its columns.
Result try_query(Connection& queries, const std::string& query, std::size_t arrays,
                 const std::string& what) {
  try {
    return queries.query(query, std::vector<std::string>(arrays, "{}"));
  } catch (const SqlError& error) {
    throw UsageError{fmt::format("{} fails: {}", what, error.message()),
                     error.sqlstate() == kInsufficientPrivilege
                         ? "grant the source's role SELECT on every table that it reads"
                         : "correct it"};
  } catch (const RetryError& error) {
    // The server calls a wrong number of parameters a protocol error.
    if (std::string_view{error.what()}.find("parameters") == std::string_view::npos) throw;
    throw UsageError{
        fmt::format("{} must take {} array parameters, one for each key column", what, arrays),
        "write a condition such as id = ANY($1)"};
  }
}

// Parsing a query locks every table that it names, behind views too.
void require_named_tables_listed(Connection& queries, const DocumentConfig& config) {
  std::vector<TableName> unlisted;
  queries.query("BEGIN");
  try {
    queries.query(fmt::format("PREPARE document AS {}", config.query));
    unlisted = unlisted_locked_tables(queries, config);
    queries.query("DEALLOCATE document");
  } catch (const SqlError& error) {
    queries.query("ROLLBACK");
    throw RetryError{error.message()};
  }
  queries.query("ROLLBACK");
  for (const TableName& table : unlisted) require_listed(table, config);
}

std::shared_ptr<Table> shape_of(const Result& result, const TableName& name, Connection& sql,
                                TypeCatalog& types) {
  auto shape = std::make_shared<Table>();
  shape->name = name;
  for (const Result::Field& field : result.fields()) {
    if (shape->find(field.name)) {
      throw UsageError{fmt::format("the query of document {} gives two columns named {}",
                                   name.text(), display_identifier(field.name)),
                       "give each its own name with AS"};
    }
    auto type = types.resolve(sql, field.type);
    if (!type)
      throw RetryError{fmt::format("a type of document {} changed while starting", name.text())};
    shape->columns.push_back({field.name, std::move(type), field.modifier});
  }
  return shape;
}

}  // namespace

Connection connect_for_documents(const Endpoint& endpoint, const std::stop_token& stop) {
  Connection sql{endpoint, Connection::Mode::Sql, stop};
  sql.query("RESET search_path");
  sql.query("SET default_transaction_read_only = on");
  sql.give_way_on_locks();
  return sql;
}

std::string signature_of(const Result& result) {
  std::string signature;
  for (const Result::Field& field : result.fields()) {
    signature += fmt::format("{} {},", quote_identifier(field.name), field.type);
  }
  return signature;
}

std::vector<Result::Origin> origins_of(const Result& result) {
  std::vector<Result::Origin> origins(result.fields().size());
  for (std::size_t i = 0; i < origins.size(); ++i) origins[i] = result.origin(static_cast<int>(i));
  return origins;
}

Document describe_document(const DocumentConfig& config, Connection& queries, Connection& sql,
                           TypeCatalog& types, const ColumnTracker& tracker,
                           std::vector<SourceTable>& tables) {
  const std::string title = config.name.text();
  if (std::ranges::count(tables, config.name,
                         [](const SourceTable& table) { return table.shape->name; }) > 0) {
    throw UsageError{fmt::format("document {} has the name of a table", title),
                     "give it another, and use a sink's rename"};
  }
  SourceTable entry = table_named(tables, config.root);
  const Table& root = *entry.shape;
  const DocumentLink own_link = checked_link({config.root}, root, config.name);
  const Result columns =
      try_query(queries, config.query, root.key.size(), "the query of document " + title);
  const std::shared_ptr<Table> shape = shape_of(columns, config.name, sql, types);
  Document document{
      {.config = &config, .shape = shape, .links = {{root.id, own_link}}, .root = entry.shape},
      signature_of(columns),
      origins_of(columns)};
  tracker.identify_document(document.origins, *shape);

  const auto keys_only = std::make_shared<Table>(root);
  keys_only->columns.clear();
  std::iota(keys_only->key.begin(), keys_only->key.end(), 0);
  keys_only->declared_key = keys_only->key;
  for (const std::size_t i : root.key) keys_only->columns.push_back(root.columns[i]);
  shape->id = tables.size();
  give_root_key(*shape, document);

  for (const DocumentLink& given : config.links) {
    const SourceTable& table = table_named(tables, given.table);
    const DocumentLink& link =
        document.links.emplace(table.shape->id, checked_link(given, *table.shape, config.name))
            ->second;
    require_root_key(link,
                     link.query.empty() ? link.columns.size()
                                        : try_query(queries, link.query, link.columns.size(),
                                                    link_title(link, config.name))
                                              .fields()
                                              .size(),
                     document);
    // A break in any table's changes is a break in the document's.
    entry.listing = (entry.listing * 31) + table.listing + table.oid;
  }
  require_named_tables_listed(queries, config);
  const UsedCode code = find_used_code(queries, config.query);
  for (const TableName& table : code.tables) require_listed(table, config);
  document.may_read_more = code.is_dynamic || code.names_partition;
  entry.hidden = false;
  entry.root_keys = keys_only;
  entry.shape = shape;
  tables.push_back(std::move(entry));
  return document;
}

}  // namespace tidemark::postgres
