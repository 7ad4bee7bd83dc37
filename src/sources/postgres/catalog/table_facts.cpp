#include "sources/postgres/catalog/table_facts.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/text.h"
#include "sources/postgres/catalog/table_list.h"
#include "sources/postgres/catalog/layout_reader.h"

namespace tidemark {

void add_table_facts(postgres::Connection& sql, const SourceSchema& schema, StartFacts& facts) {
  const bool is_same_server = facts.state && facts.state->server == facts.server;
  const auto before =
      is_same_server ? facts.state->layouts : std::map<TableName, postgres::TableLayout>{};
  std::vector<postgres::LayoutReading> now =
      postgres::read_layouts(sql, schema.catalog, schema.tables, before);
  for (const postgres::SourceTable& table : schema.tables) {
    auto& [layout, clues] = now[table.shape->id];
    if (table.shape->oid != 0) layout.doubted_through = schema.columns.doubted_through(table.oid);
    const auto then = before.find(table.shape->name);
    facts.tables.push_back(
        {.name = table.shape->name,
         .oid = table.oid,
         .listing = table.listing,
         .layout = layout,
         .drift = then == before.end() ? std::nullopt : find_drift(then->second, layout, clues)});
  }
  for (const Document& document : schema.documents) {
    TableFacts& table = facts.tables[document.shape->id];
    table.variant = hex(sha256(document.config->query + document.signature)).substr(0, 16);
    table.layout.leaves = facts.tables[document.root->id].layout.leaves;
    for (const auto& link : document.links) {
      const TableFacts& read = facts.tables[link.first];
      std::optional<Drift> drift = read.drift;
      if (!drift || drift->only_mirrors) continue;
      drift->reason = fmt::format("reads {}, which {}", read.name.text(), drift->reason);
      table.drift = worse(table.drift, drift);
    }
  }
  for (const auto& [name, layout] : before) {
    const postgres::CatalogTable* const table = schema.catalog.find(layout.oid);
    if ((table == nullptr || table->name != name) &&
        std::ranges::count(facts.tables, name, &TableFacts::name) == 0)
      facts.dropped.push_back(name);
  }
}

TableChangeCheck notice_changes(postgres::Connection& sql, const Config& config,
                                const SourceSchema& schema) {
  std::vector<Oid> oids;
  for (const postgres::SourceTable& table : schema.tables) {
    if (!table.is_document()) oids.push_back(table.oid);
  }
  const bool may_add_tables =
      postgres::is_owned_by(schema.publication, config.source.slot) &&
      std::ranges::any_of(config.source.tables,
                          [](const TablePattern& pattern) { return !pattern.exact(); });
  const auto candidates = [&config, may_add_tables](postgres::Connection& connection) {
    return may_add_tables ? postgres::publishable_tables(connection, config.source.publication)
                          : std::vector<TableName>{};
  };
  const std::vector<TableName> listed = candidates(sql);
  return [&config, oids, candidates, known = std::set(listed.begin(), listed.end()),
          fingerprint = postgres::layout_fingerprint(sql, oids)](postgres::Connection& connection) {
    return postgres::layout_fingerprint(connection, oids) != fingerprint ||
           std::ranges::any_of(candidates(connection), [&](const TableName& name) {
             Table table;
             table.name = name;
             return !known.contains(name) && asks_for(config, table);
           });
  };
}

}  // namespace tidemark
