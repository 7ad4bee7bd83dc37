#include "sources/postgres/catalog/column_tracker.h"

#include <algorithm>
#include <utility>

#include "config/shape_plan.h"
#include "sources/postgres/catalog/catalog_look.h"
#include "sources/postgres/slot.h"
#include "sources/postgres/stream_record.h"

namespace tidemark::postgres {
namespace {

// Before there is a history, the layouts in the state know each column's last name.
TablePast past_in(const TableName& name, const TableLayout& layout) {
  TablePast table{.name = name, .names = {name}, .gone_at = layout.gone_at};
  for (const auto& [number, column] : layout.columns) {
    table.columns[number] = {.name = column.name,
                             .names = {column.name},
                             .key_type = layout.key.contains(number) ? column.type : 0};
  }
  return table;
}

ColumnHistory history_in(const StreamRecord& record) {
  ColumnHistory history;
  for (const auto& [name, layout] : record.layouts)
    history.tables[layout.oid] = past_in(name, layout);
  return history;
}

void add_table_names(const TablePast& past, Table& shape) {
  shape.other_names.insert(past.names.begin(), past.names.end());
  shape.other_names.erase(shape.name);
}

std::shared_ptr<Table> shape_of_past(const TablePast& past) {
  auto shape = std::make_shared<Table>();
  shape->name = past.name;
  add_table_names(past, *shape);
  for (const auto& [number, column] : past.columns) {
    for (const std::string& name : column.names) shape->columns.push_back({name});
  }
  return shape;
}

// `past` is of the table that was sent, which is `chosen` or stands for it.
void give_identities(const std::vector<SentColumn>& sent, const std::vector<std::set<int>>& numbers,
                     const TablePast& past, TablePast& chosen, Table& shape) {
  for (std::size_t i = 0; i < sent.size(); ++i) {
    const std::string& name = sent[i].name;
    Column& column = shape.columns[shape.find(name).value_or(i)];
    column.identity = past.identity_of(name, numbers[i]);
    int& number = column.identity.number;
    // A default is looked up by name, and may be a hidden column's.
    if (number == 0 || past.columns.at(number).name != name) column.default_sql.reset();
    if (number == 0 || &past == &chosen) continue;
    // A partition numbers its columns in its own way.
    const std::set<std::string>& names = past.columns.at(number).names;
    number = chosen.number_of(past.columns.at(number).name);
    if (number != 0) chosen.columns.at(number).names.insert(names.begin(), names.end());
  }
}

}  // namespace

ColumnTracker::ColumnTracker(const Config& config, const SourceMemory& memory)
    : slot_{config.source.slot}, publication_{config.source.publication} {
  for (const SinkConfig& sink : config.sinks)
    std::ranges::copy_if(sink.shape, std::back_inserter(rules_), &ShapeRule::follows_renames);
  if (config.outbox) outboxes_ = config.outbox->tables;
  if (!is_active()) return;
  if (auto stored = load_history(memory.notes)) {
    history_ = std::move(*stored);
  } else if (const auto record = StreamRecord::of(memory)) {
    history_ = history_in(*record);
  }
}

bool ColumnTracker::is_guarded(const Table& shape) const {
  return !shape.originals.empty() ||
         std::ranges::any_of(rules_, [&](const ShapeRule& rule) { return rule.applies_to(shape); });
}

bool ColumnTracker::is_tracked(const Table& shape) const {
  return is_guarded(shape) || is_or_was_among(shape, outboxes_);
}

void ColumnTracker::look(Connection& sql, const Catalog& catalog, const std::vector<Oid>& followed,
                         const std::string& database, const Notes& notes) {
  if (!is_active()) return;
  const ColumnHistory before = history_;
  const bool is_other_server = !history_.database.empty() && history_.database != database;
  history_.database = database;
  if (is_other_server) {
    // Under OIDs that no table of a user can have, for their namesakes to inherit from.
    history_.tables.clear();
    for (Oid unused = UINT32_MAX; const auto& [oid, table] : before.tables)
      history_.tables[unused--] = table;
  }
  std::vector<Oid> asked;
  for (const Oid oid : followed) std::ranges::copy(catalog.tree(oid), std::back_inserter(asked));
  for (const auto& [oid, table] : history_.tables) asked.push_back(oid);
  history_.take(look_at_columns(sql, asked, slot_, publication_), asked);
  for (const Oid root : followed) {
    for (const Oid partition : catalog.tree(root)) history_.share_with_root(partition, root);
    has_guarded_root_ = has_guarded_root_ || (catalog.at(root).partitioned() &&
                                              is_guarded(*shape_of_past(history_.tables.at(root))));
  }
  const auto slot = find_slot(sql, slot_);
  forget_dropped_tables(slot ? slot->confirmed : Lsn{});
  is_saved_ = is_saved_ && history_.database == before.database && history_.tables == before.tables;
  if (is_other_server) return;
  save_if_changed(notes);
  is_saved_ = true;
}

// A dropped table is remembered for its unread changes, and then only while it is what a rule
// speaks of, and no other table has taken its name.
void ColumnTracker::forget_dropped_tables(Lsn confirmed) {
  std::set<TableName> present;
  for (const auto& [oid, table] : history_.tables) {
    if (!table.gone_at) present.insert(table.name);
  }
  std::erase_if(history_.tables, [&](const auto& entry) {
    const TablePast& table = entry.second;
    if (!table.gone_at || *table.gone_at >= confirmed) return false;
    return table.parent != 0 || present.contains(table.name) ||
           !names_a_column(rules_, *shape_of_past(table));
  });
}

std::shared_ptr<const Table> ColumnTracker::identified(Oid table,
                                                       std::shared_ptr<const Table> plain) const {
  if (!is_active()) return plain;
  const TablePast& past = history_.tables.at(table);
  auto shape = std::make_shared<Table>(*plain);
  add_table_names(past, *shape);
  if (!is_tracked(*shape)) return shape;
  shape->oid = table;
  for (Column& column : shape->columns)
    column.identity = past.identity_of(column.name, {past.number_of(column.name)});
  return shape;
}

void ColumnTracker::identify_gone(const TableLayout& layout, Table& shape) {
  if (!is_active()) return;
  const TablePast& past =
      history_.tables.try_emplace(layout.oid, past_in(shape.name, layout)).first->second;
  add_table_names(past, shape);
  if (!is_tracked(shape)) return;
  shape.oid = layout.oid;
  for (Column& column : shape.columns)
    column.identity = past.identity_of(column.name, {column.number});
}

void ColumnTracker::identify_document(const std::vector<Result::Origin>& origins,
                                      Table& shape) const {
  for (std::size_t i = 0; i < origins.size(); ++i) {
    const auto table = history_.tables.find(origins[i].table);
    Column& column = shape.columns[i];
    if (table == history_.tables.end() || table->second.number_of(column.name) != origins[i].column)
      continue;
    column.identity = table->second.identity_of(column.name, {origins[i].column});
  }
}

std::optional<Lsn> ColumnTracker::identify_sent(const Relations::Sighting& sighting, Table& shape,
                                                const std::string& slot,
                                                const std::function<Connection&()>& source) {
  const std::vector<Oid> asked{sighting.relation, sighting.chosen, sighting.partition};
  const auto pasts = [&] {
    std::vector<TablePast> all;
    for (const Oid oid : asked) {
      if (history_.tables.contains(oid)) all.push_back(history_.tables.at(oid));
    }
    return all;
  };
  const std::vector<TablePast> before = pasts();
  TablePast& chosen = history_.tables.at(sighting.chosen);
  std::optional<Lsn> certain_after;
  const std::size_t names_before = chosen.names.size();
  if (sighting.relation == sighting.chosen) chosen.names.insert(sighting.name);
  history_.share_with_root(sighting.partition, sighting.chosen);
  outdates_shapes_ = outdates_shapes_ || chosen.names.size() > names_before;
  for (const Oid oid : {sighting.relation, sighting.chosen}) {
    if (history_.tables.contains(oid)) add_table_names(history_.tables.at(oid), shape);
  }

  if (is_tracked(shape)) {
    const CatalogLook look = look_at_columns(source(), asked, slot, publication_);
    history_.take(look, asked);
    certain_after = identify_columns(sighting, look, shape);
  }
  if (pasts() != before) save_history(history_, notes_);
  return certain_after;
}

std::optional<Lsn> ColumnTracker::identify_columns(const Relations::Sighting& sighting,
                                                   const CatalogLook& look, Table& shape) {
  TablePast& chosen = history_.tables.at(sighting.chosen);
  // A table that came and went between two looks has no past but its namesake's.
  if (const auto [entry, is_new] = history_.tables.try_emplace(sighting.relation, chosen); is_new)
    entry->second.gone_at = look.at;
  const ColumnHistory::Identified found =
      history_.identify(sighting.relation, sighting.columns, sighting.xid, sighting.commit);
  const TablePast& past = history_.tables.at(sighting.relation);
  shape.oid = sighting.chosen;
  give_identities(sighting.columns, found.numbers, past, chosen, shape);
  outdates_shapes_ = outdates_shapes_ || found.has_new_name;
  if (look.tables.contains(sighting.partition) && look.tables.at(sighting.partition).parent == 0) {
    history_.identify(sighting.partition, sighting.partition_columns, sighting.xid,
                      sighting.commit);
    outdates_shapes_ |= history_.share_with_partition(sighting.chosen, sighting.partition);
  }
  const std::optional<Lsn> certain_after = found.certain_after;
  // The next session has the mirrors backfilled.
  if (certain_after > chosen.doubted_through && withholds_a_column(rules_, shape)) {
    chosen.doubted_through = certain_after.value_or(Lsn{});
    outdates_shapes_ = true;
  }
  return certain_after;
}

void ColumnTracker::save_if_changed(const Notes& notes) const {
  if (!is_saved_) save_history(history_, notes);
}

bool ColumnTracker::may_learn_names(Oid table, Lsn start) const {
  const auto past = history_.tables.find(table);
  // Any new table may have been a partition for a while.
  return past != history_.tables.end() &&
         (has_guarded_root_ || is_guarded(*shape_of_past(past->second))) &&
         std::ranges::any_of(past->second.columns, [start](const auto& column) {
           return !column.second.dropped && column.second.version_since > start;
         });
}

Lsn ColumnTracker::doubted_through(Oid table) const {
  return history_.tables.at(table).doubted_through;
}

std::vector<std::shared_ptr<const Table>> ColumnTracker::past_shapes(
    const std::set<Oid>& followed) const {
  std::vector<std::shared_ptr<const Table>> shapes;
  for (const auto& [oid, table] : history_.tables) {
    if (table.gone_at || followed.contains(oid)) shapes.push_back(shape_of_past(table));
  }
  return shapes;
}

}  // namespace tidemark::postgres
