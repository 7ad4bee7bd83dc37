#include "sources/mysql/stream/mapped_tables.h"

#include <algorithm>
#include <ranges>

namespace tidemark::mysql {
namespace {

// MariaDB keeps a hash for each long unique index, in columns after the user's.
bool is_servers_own(const LoggedColumn& column, const KnownTable& table) {
  return column.name.starts_with("DB_ROW_HASH_") && table.column_named(column.name) == nullptr;
}

// The binlog has MariaDB's own types as BINARY.
void reconcile(ColumnType& logged, const ColumnType& declared) {
  const bool is_named_binary = declared.family == Family::Uuid ||
                               declared.family == Family::Inet4 || declared.family == Family::Inet6;
  if (is_named_binary && logged.family == Family::Binary &&
      logged.size == (declared.family == Family::Inet4 ? 4U : 16U))
    logged = declared;
}

int number_of(const KnownColumn* column) { return column == nullptr ? 0 : column->number; }

// The catalog spells some labels as "?".
bool is_alike(ColumnType logged, const ColumnType& declared) {
  if (logged.labels.size() == declared.labels.size()) logged.labels = declared.labels;
  return logged == declared;
}

}  // namespace

bool MappedTables::is_wanted(std::string_view database, std::string_view table) {
  (name_.assign(database) += '\0') += table;
  if (const auto known = wanted_.find(name_); known != wanted_.end()) return known->second;
  const TableName name{std::string{database}, std::string{table}};
  return wanted_[name_] = survey_.selection.needs(name) || survey_.watches.contains(name) ||
                          std::ranges::any_of(ledger_.tables, [&](const auto& known) {
                            return known.second.names.contains(name);
                          });
}

std::optional<TableId> MappedTables::find(const TableName& name, Lsn at) const {
  const KnownTable* const known = ledger_.table_that_had(name, at);
  const bool was_asked_for = survey_.selection.needs(name);
  const bool has_lost_name = known != nullptr && known != ledger_.table_named(name);
  std::optional<TableId> namesake;
  for (const SurveyedTable& table : survey_.tables) {
    if (table.is_document() || table.gone_at == Lsn{}) continue;
    const bool is_same = known != nullptr && table.shape->relation == known->relation;
    // A table that the config has not asked for is not followed until it takes a name that it does.
    if (is_same && (was_asked_for || (table.gone_at && !known->is_dropped &&
                                      survey_.selection.named().contains(table.shape->name))))
      return table.shape->id;
    if (table.shape->name == name && (!table.gone_at || (table.gone_at > at && has_lost_name)))
      namesake = table.shape->id;
  }
  return namesake;
}

std::shared_ptr<const Table> MappedTables::as_named_then(std::shared_ptr<const Table> shape,
                                                         const TableName& name, Lsn at) const {
  if (shape->name == name ||
      !(ledger_.was_given_up_after(name, at) || ledger_.was_given_up_after(shape->name, at)))
    return shape;
  const auto then = std::make_shared<Table>(*shape);
  if (then->other_names.erase(name) > 0) then->other_names.insert(shape->name);
  then->name = name;
  return then;
}

void MappedTables::take_map(const BinlogEvent& event, Lsn at) {
  Entry& entry = entries_[Bytes{event.body}.number(6)];
  if (entry.bytes == event.body) return;
  Mapped mapped{TableMap::read(event, *survey_.charsets, survey_.dialect == Dialect::MariaDb)};
  const TableName& name = mapped.map.name;
  if (const auto table = find(name, at)) {
    mapped.shape = as_named_then(shape_of(mapped.map, *table, at), name, at);
    mapped.is_as_surveyed = mapped.shape == survey_.tables[*table].shape;
  }
  const KnownTable* const known = ledger_.table_that_had(name, at);
  if (!mapped.shape && !mapped.map.columns.empty() && known != nullptr &&
      known != ledger_.table_named(name) && survey_.selection.lists(name))
    mapped.stranger = known->relation;
  for (const auto& [parent, watch] : survey_.watches) {
    if (parent == name || (known != nullptr && parent == known->name))
      mapped.watches.push_back(&watch);
  }
  entry = {std::string{event.body}, std::move(mapped)};
}

std::shared_ptr<const Table> MappedTables::shape_of(TableMap& map, TableId table, Lsn at) const {
  const std::shared_ptr<const Table>& present = survey_.tables[table].shape;
  if (map.columns.empty()) return present;
  const KnownTable* const found = ledger_.table_that_had(map.name, at);
  // One that came and went between two surveys has no past but its namesake's.
  const KnownTable& known = found != nullptr && (found->followed_as || !found->is_dropped)
                                ? *found
                                : ledger_.tables.at(present->relation);
  const auto shape = std::make_shared<Table>(*present);
  shape->relation = found != nullptr ? found->relation : 0;
  shape->columns.clear();
  for (LoggedColumn& logged : map.columns) {
    if (is_servers_own(logged, known)) break;
    const int number = ledger_.column_that_had(found != nullptr ? *found : known, logged.name, at);
    const KnownColumn* const same =
        &known == found ? known.column_numbered(number) : known.column_named(logged.name);
    const auto declared = same == nullptr ? std::nullopt : same->described.type();
    if (declared) reconcile(logged.type, *declared);
    const auto now = std::ranges::find(present->columns, number, &Column::number);
    const bool is_unchanged = known.relation == present->relation &&
                              now != present->columns.end() && declared &&
                              is_alike(logged.type, *declared);
    Column& column =
        shape->columns.emplace_back(is_unchanged ? *now : logged.type.as_column(logged.name));
    column.name = logged.name;
    column.nullable = logged.nullable;
    column.number = &known == found ? number : number_of(same);
  }
  shape->declared_key = map.key;
  shape->key = map.key;
  std::ranges::sort(shape->key);
  survey_.selection.identify(known, *shape);
  if (found != nullptr && &known != found && shape->oid != 0) add_own_names(*found, at, *shape);
  return is_same_shape(*shape, *present) ? present : shape;
}

// A rule must follow the renames in a table that borrows its namesake's past too.
void MappedTables::add_own_names(const KnownTable& table, Lsn at, Table& shape) const {
  for (Column& column : shape.columns) {
    if (const int number = ledger_.column_that_had(table, column.name, at); number != 0)
      column.identity.other_names.merge(table.identity_of(column.name, number).other_names);
  }
}

const MappedTables::Mapped& MappedTables::mapped(std::uint64_t table_id) const {
  const auto found = entries_.find(table_id);
  if (found == entries_.end()) throw UnreadableEvent{"rows have no table map"};
  return found->second.mapped;
}

void MappedTables::forget_maps() {
  entries_.clear();
  wanted_.clear();
}

void MappedTables::enter(const Effect& effect, Lsn at) {
  std::map<Oid, Ledger::News> unused;
  ledger_.enter(effect, at, unused);
}

}  // namespace tidemark::mysql
