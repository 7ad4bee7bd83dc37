#include "sources/postgres/catalog/gone_tables.h"

#include <fmt/core.h>

#include "os/log.h"
#include "sources/postgres/catalog/table_list.h"
#include "sources/postgres/upgrades.h"

namespace tidemark::postgres {
namespace {

Table bare_shape(const TableName& name, const TableLayout& layout) {
  Table shape;
  shape.name = name;
  shape.ancestors = layout.ancestors.value_or(std::vector<TableName>{});
  return shape;
}

std::shared_ptr<Table> recorded_shape(Connection& sql, TypeCatalog& types, const TableName& name,
                                      const TableLayout& layout) {
  // The stream has the name of a type that went with its table.
  static const auto unknown = std::make_shared<Type>(Type{.name = "text", .standard_name = "text"});
  auto shape = std::make_shared<Table>(bare_shape(name, layout));
  shape->relation = layout.oid;
  shape->logs_whole_rows = layout.logs_whole_rows;
  shape->partitioned = !layout.leaves.contains(layout.oid);
  std::map<int, std::size_t> places;
  for (const auto& [number, column] : layout.columns) {
    places[number] = shape->columns.size();
    if (layout.key.contains(number)) shape->key.push_back(shape->columns.size());
    const auto type = types.resolve(sql, column.type);
    shape->columns.push_back({.name = column.name,
                              .type = type ? type : unknown,
                              .nullable = !layout.not_null.contains(number),
                              .number = number});
  }
  for (const int number : layout.declared_key) {
    if (places.contains(number)) shape->declared_key.push_back(places.at(number));
  }
  if (shape->declared_key.empty()) shape->declared_key = shape->key;
  return shape;
}

bool is_only_match(const std::vector<TablePattern>& patterns, const Table& gone,
                   const std::vector<SourceTable>& followed) {
  return std::ranges::any_of(patterns, [&](const TablePattern& pattern) {
    return gone.is_among({pattern}) &&
           std::ranges::none_of(followed, [&](const SourceTable& table) {
             return table.shape->is_among({pattern});
           });
  });
}

// Whether a list of tables or of outboxes has an entry that matches this table and no other.
bool is_listed_alone(const Config& config, const Table& gone,
                     const std::vector<SourceTable>& followed) {
  return is_only_match(config.source.tables, gone, followed) ||
         (config.outbox && is_only_match(config.outbox->tables, gone, followed));
}

bool is_named_in(const Config& config, const Table& gone,
                 const std::vector<SourceTable>& followed) {
  const auto names_it = [&](const SinkConfig& sink) {
    return sink.rename.contains(gone.name) || is_only_match(sink.tables, gone, followed) ||
           std::ranges::any_of(sink.shape, [&](const ShapeRule& rule) {
             return is_only_match(rule.tables, gone, followed);
           });
  };
  return followed.empty() || is_read_by_a_document(config, gone.name) ||
         config.source.filters.contains(gone.name) || is_listed_alone(config, gone, followed) ||
         std::ranges::any_of(config.sinks, names_it);
}

// Every table of the record, dropped or not. Empty if the record is of another database.
std::map<TableName, TableLayout> recorded_tables(Connection& sql, const SourceMemory& memory) {
  std::optional<StreamRecord> record = StreamRecord::of(memory);
  if (!record || !(is_database(record->server, database_id(sql)) ||
                   upgraded_from(sql) == record->server.system_id))
    return {};
  record->layouts.merge(record->gone);
  return std::move(record->layouts);
}

// `now` is null for one that has been dropped.
void report_if_listed(const Config& config, const Table& gone, const CatalogTable* now,
                      bool is_still_listed, SourceSchema& schema) {
  const TableName& name = gone.name;
  if (now == nullptr && is_only_match(config.source.tables, gone, schema.tables)) {
    log::warn_once(fmt::format("{} is listed, and has been dropped", name.text()),
                   "once the logs have caught up, take it out of the config");
  }
  if (now != nullptr && is_still_listed &&
      std::ranges::count(schema.problems, name, &TableProblem::table) == 0) {
    schema.problems.push_back(
        {name,
         fmt::format("{} is listed, and has been renamed to {}", name.text(), now->name.text()),
         fmt::format("list it by its new name under [{}], and run `tidemark reload`",
                     config.outbox && config.outbox->holds(gone) ? "outbox" : "source")});
  }
}

// The config's rules are written for the columns as they are now, so a table that is followed under
// a new name has those under its old name too.
std::shared_ptr<Table> shape_of_gone(Connection& sql, const Table& gone, const TableLayout& layout,
                                     SourceSchema& schema) {
  const auto renamed = std::ranges::find_if(schema.tables, [&](const SourceTable& table) {
    return table.oid == layout.oid && !table.is_document();
  });
  if (renamed == schema.tables.end()) {
    std::shared_ptr<Table> shape = recorded_shape(sql, schema.types, gone.name, layout);
    schema.columns.identify_gone(layout, *shape);
    return shape;
  }
  auto shape = std::make_shared<Table>(*renamed->shape);
  if (shape->other_names.erase(gone.name) > 0) shape->other_names.insert(shape->name);
  shape->name = gone.name;
  shape->ancestors = gone.ancestors;
  return shape;
}

void add_gone_table(const Config& config, Connection& sql, const Table& gone, TableLayout layout,
                    bool is_still_listed, SourceSchema& schema) {
  const std::shared_ptr<Table> shape = shape_of_gone(sql, gone, layout, schema);
  shape->id = schema.tables.size() + schema.gone.size();
  SourceTable table{.oid = layout.oid,
                    .shape = shape,
                    .hidden = !asks_for(config, gone),
                    .gone_at = layout.gone_at,
                    .is_still_listed = is_still_listed,
                    .predecessors = layout.predecessors};
  for (const auto& [oid, leaf] : layout.leaves) table.leaves.push_back({oid});
  schema.gone.emplace_back(std::move(table), std::move(layout));
}

}  // namespace

std::vector<Table> dropped_tables(Connection& sql, const SourceMemory& memory,
                                  const Catalog& catalog) {
  std::vector<Table> dropped;
  for (const auto& [name, layout] : recorded_tables(sql, memory)) {
    const CatalogTable* const now = catalog.find(layout.oid);
    if (now == nullptr || now->name != name) dropped.push_back(bare_shape(name, layout));
  }
  return dropped;
}

SourceMemory with_strangers(SourceMemory memory, const Testimony& testimony) {
  auto record = testimony.strangers.empty() ? std::nullopt : StreamRecord::of(memory);
  if (!record) return memory;
  for (const auto& [name, stranger] : testimony.strangers) {
    if (stranger.layout.oid == 0 || stranger.commit < memory.oldest_needed) continue;
    TableLayout& layout = record->gone.try_emplace(name, stranger.layout).first->second;
    if (layout.gone_at <= stranger.commit) layout.gone_at.reset();
  }
  memory.record = record->text();
  return memory;
}

void describe_gone_tables(const Config& config, Connection& sql, const SourceMemory& memory,
                          SourceSchema& schema) {
  // Asked after the catalog was read, so that it is beyond every commit that the catalog shows.
  const Lsn noticed = sql.query(fmt::format("SELECT {}", kInsertedWalEnd)).front().lsn(0);
  std::map<TableName, SourceTable*> followed;
  for (SourceTable& table : schema.tables) followed[table.shape->name] = &table;
  for (auto& [name, layout] : recorded_tables(sql, memory)) {
    std::erase_if(layout.predecessors,
                  [&](const auto& table) { return table.second <= memory.oldest_needed; });
    if (const auto namesake = followed.find(name); namesake != followed.end()) {
      SourceTable& table = *namesake->second;
      table.predecessors = layout.predecessors;
      if (table.oid == layout.oid) continue;
      table.predecessors[layout.oid] = noticed;
      if (!schema.columns.is_active()) continue;
      const std::shared_ptr<Table> replaced = recorded_shape(sql, schema.types, name, layout);
      schema.columns.identify_gone(layout, *replaced);
      schema.replaced.push_back(replaced);
      continue;
    }
    const CatalogTable* const now = schema.catalog.find(layout.oid);
    const Table named = bare_shape(name, layout);
    const bool is_unfollowed = std::ranges::count(schema.unfollowed, layout.oid) > 0;
    if ((now != nullptr && now->name == name && !is_unfollowed) ||
        !(asks_for(config, named) || is_read_by_a_document(config, name)))
      continue;
    // Without them, a rule for the partitioned table could not hide its columns.
    if (!layout.ancestors && config.source.name_partitions && schema.columns.is_active()) continue;
    const bool is_still_listed = now != nullptr && !followed.contains(now->name) &&
                                 !is_unfollowed && is_listed_alone(config, named, schema.tables);
    layout.gone_at = is_still_listed ? noticed.next() : layout.gone_at.value_or(noticed);
    if (layout.gone_at <= memory.oldest_needed) layout.gone_at = Lsn{};
    if (layout.gone_at == Lsn{} && !is_named_in(config, named, schema.tables)) continue;
    report_if_listed(config, named, now, is_still_listed, schema);
    add_gone_table(config, sql, named, std::move(layout), is_still_listed, schema);
  }
}

}  // namespace tidemark::postgres
