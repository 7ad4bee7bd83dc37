#include "sources/mysql/catalog/ledger.h"

#include <algorithm>
#include <ranges>

#include "core/text.h"

namespace tidemark::mysql {
namespace {

KnownColumn& column_for(KnownTable& table, const std::string& name) {
  if (const KnownColumn* const known = table.column_named(name))
    return table.columns[known - table.columns.data()];
  return table.columns.emplace_back(KnownColumn{++table.last_number, {name}, {name}});
}

// Columns that have changed their order with no statement in the binlog may have traded names. So
// they lose them, and are taken for gone.
void disown_displaced(KnownTable& known, const CatalogTable& table) {
  std::vector<int> order;
  for (const CatalogColumn& described : table.columns) {
    if (const KnownColumn* const column = known.column_named(described.name))
      order.push_back(column->number);
  }
  std::size_t place = 0;
  for (KnownColumn& column : known.columns) {
    if (std::ranges::count(order, column.number) > 0 && order[place++] != column.number)
      column.described.name.clear();
  }
}

bool has_been_renamed(const KnownTable& table) {
  return table.names.size() > 1 ||
         std::ranges::any_of(table.columns,
                             [](const KnownColumn& column) { return column.names.size() > 1; });
}

// The names of each column of `past` go to the column of that name, and to any that has had it.
void take_over_names(const KnownTable& past, KnownTable& table) {
  const KnownTable before = table;
  table.names.insert(past.names.begin(), past.names.end());
  for (const KnownColumn& old : past.columns) {
    const std::string& name = old.described.name;
    column_for(table, name).names.insert(old.names.begin(), old.names.end());
    for (std::size_t i = 0; i < before.columns.size(); ++i) {
      if (before.columns[i].names.contains(name))
        table.columns[i].names.insert(old.names.begin(), old.names.end());
    }
    for (const auto& [number, names] : before.lost_names) {
      if (names.contains(name)) table.lost_names[number].insert(old.names.begin(), old.names.end());
    }
  }
  for (const auto& lost : past.lost_names) table.lost_names[++table.last_number] = lost.second;
}

}  // namespace

const KnownColumn* KnownTable::column_named(std::string_view column) const {
  const auto found = std::ranges::find(columns, ascii_lower(column), [](const KnownColumn& known) {
    return ascii_lower(known.described.name);
  });
  return found == columns.end() ? nullptr : &*found;
}

const KnownColumn* KnownTable::column_numbered(int number) const {
  const auto found = std::ranges::find(columns, number, &KnownColumn::number);
  return found == columns.end() ? nullptr : &*found;
}

ColumnIdentity KnownTable::identity_of(const std::string& column, int number) const {
  const KnownColumn* const known = column_numbered(number);
  ColumnIdentity identity{.number = known != nullptr ? number : 0};
  if (known != nullptr) identity.other_names = known->names;
  if (lost_names.contains(number)) identity.other_names = lost_names.at(number);
  if (known == nullptr && !lost_names.contains(number)) {
    identity.is_uncertain = true;
    for (const KnownColumn& any : columns)
      identity.other_names.insert(any.names.begin(), any.names.end());
    for (const auto& lost : lost_names)
      identity.other_names.insert(lost.second.begin(), lost.second.end());
  }
  identity.other_names.erase(column);
  const auto note_shared = [&](int other, const std::set<std::string>& its_names) {
    for (const std::string& shared : its_names) {
      if (other != number && !identity.other_names.empty() &&
          (shared == column || identity.other_names.contains(shared)))
        identity.shared_names.insert(shared);
    }
  };
  for (const KnownColumn& other : columns) note_shared(other.number, other.names);
  for (const auto& [other, its_names] : lost_names) note_shared(other, its_names);
  return identity;
}

const KnownTable* Ledger::table_named(const TableName& name) const {
  const auto found = std::ranges::find_if(tables, [&](const auto& entry) {
    return !entry.second.is_dropped && entry.second.name == name;
  });
  return found == tables.end() ? nullptr : &found->second;
}

const KnownTable* Ledger::table_that_had(const TableName& name, Lsn at) const {
  const auto next = std::ranges::find_if(
      freed, [&](const NameFreed& step) { return step.at > at && step.table == name; });
  if (next == freed.end()) return table_named(name);
  return tables.contains(next->relation) ? &tables.at(next->relation) : nullptr;
}

int Ledger::column_that_had(const KnownTable& table, const std::string& column, Lsn at) const {
  const std::string name = ascii_lower(column);
  for (const NameFreed& step : freed) {
    if (step.at > at && step.relation == table.relation && step.columns.contains(name))
      return step.columns.at(name);
  }
  const KnownColumn* const present = table.column_named(column);
  return present == nullptr ? 0 : present->number;
}

bool Ledger::was_given_up_after(const TableName& name, Lsn at) const {
  return std::ranges::any_of(tables | std::views::values, [&](const KnownTable& table) {
    return (table.followed_as == name && table.gone_at > at) ||
           (table.followed_before.contains(name) && table.followed_before.at(name) > at);
  });
}

KnownTable& Ledger::table_for(const TableName& name) {
  if (const KnownTable* const known = table_named(name)) return tables.at(known->relation);
  ++last_relation;
  return tables[last_relation] = {last_relation, name, {name}};
}

void Ledger::drop(KnownTable& table, Lsn at) {
  freed.push_back({at, table.relation, table.name});
  table.is_dropped = true;
}

void Ledger::enter(const Effect& effect, Lsn at, std::map<Oid, News>& news) {
  if (const auto* const creation = std::get_if<Creation>(&effect)) {
    if (!creation->may_have_existed && table_named(creation->table) != nullptr)
      drop(table_for(creation->table), at);
  } else if (const auto* const dropping = std::get_if<Dropping>(&effect)) {
    // It may have had changes, though the ledger has never heard of it.
    if (!dropping->table.table.empty()) table_for(dropping->table);
    for (KnownTable& table : tables | std::views::values) {
      const bool is_meant =
          table.name == dropping->table || TableName{table.name.schema, ""} == dropping->table;
      if (is_meant && !table.is_dropped) drop(table, at);
    }
  } else if (const auto* const renaming = std::get_if<Renaming>(&effect)) {
    KnownTable& table = table_for(renaming->table);
    freed.push_back({at, table.relation, table.name});
    table.names.insert(table.name = renaming->to);
  } else if (const auto* const alteration = std::get_if<Alteration>(&effect)) {
    alter(*alteration, at, news);
  }
}

void Ledger::alter(const Alteration& alteration, Lsn at, std::map<Oid, News>& news) {
  KnownTable& table = table_for(alteration.table);
  News& done = news[table.relation];
  done.drift = worse(done.drift, alteration.drift);
  done.has_added_cascade |= alteration.adds_cascade;
  done.has_dropped_constraint |= alteration.drops_constraint;
  for (const std::string& name : alteration.redefined)
    ++done.redefinitions[column_for(table, name).number];
  for (const KnownColumn& column : table.columns) {
    if (alteration.redefines_all && !column.described.charset.empty())
      ++done.redefinitions[column.number];
  }
  NameFreed step{at, table.relation};
  std::map<int, std::string> new_names;
  for (const auto& [from, to] : alteration.renamed) {
    if (from != to)
      new_names[step.columns[ascii_lower(from)] = column_for(table, from).number] = to;
  }
  for (const std::string& name : alteration.dropped) {
    const KnownColumn& column = column_for(table, name);
    table.lost_names[step.columns[ascii_lower(name)] = column.number] = column.names;
  }
  std::erase_if(table.columns, [&](const KnownColumn& column) {
    return table.lost_names.contains(column.number);
  });
  for (KnownColumn& column : table.columns) {
    if (new_names.contains(column.number))
      column.names.insert(column.described.name = new_names.at(column.number));
  }
  if (!step.columns.empty()) freed.push_back(std::move(step));
}

KnownTable& Ledger::enter(const CatalogTable& table, const std::map<Oid, News>& news) {
  KnownTable& known = table_for(table.name);
  const int last_old_number = known.last_number;
  if (!news.contains(known.relation)) disown_displaced(known, table);
  std::vector<KnownColumn> columns;
  for (const CatalogColumn& described : table.columns) {
    KnownColumn& column = columns.emplace_back(column_for(known, described.name));
    column.described = described;
    column.names.insert(described.name);
  }
  // One that went with no statement in the binlog may have become any that is new.
  for (const KnownColumn& old : known.columns) {
    if (std::ranges::count(columns, old.number, &KnownColumn::number) > 0) continue;
    known.lost_names[old.number] = old.names;
    for (KnownColumn& column : columns) {
      if (column.number > last_old_number) column.names.insert(old.names.begin(), old.names.end());
    }
  }
  known.columns = std::move(columns);
  known.key.clear();
  for (const std::size_t place : table.key()) known.key.push_back(known.columns[place].number);
  if (!known.followed_as) inherit_names(known);
  return known;
}

void Ledger::enter_columns(KnownTable& table, const std::vector<std::string>& columns,
                           const std::vector<std::size_t>& key, Lsn at) const {
  std::vector<int> numbers;
  for (const std::string& name : columns) {
    const int number = column_that_had(table, name, at);
    numbers.push_back(number != 0 ? number : column_for(table, name).number);
  }
  table.key.clear();
  for (const std::size_t place : key) table.key.push_back(numbers[place]);
}

// A table that takes another's name is most likely a copy of it.
void Ledger::inherit_names(KnownTable& table) {
  for (const KnownTable& earlier : tables | std::views::values) {
    if (earlier.relation == table.relation || !earlier.names.contains(table.name)) continue;
    if (earlier.followed_as == table.name)
      table.names.insert(earlier.names.begin(), earlier.names.end());
    for (KnownColumn& column : table.columns) {
      for (const KnownColumn& old : earlier.columns) {
        if (column.names.contains(old.described.name))
          column.names.insert(old.names.begin(), old.names.end());
      }
    }
  }
}

void Ledger::forget_before(Lsn oldest_needed) {
  std::erase_if(freed, [&](const NameFreed& step) { return step.at < oldest_needed; });
  std::erase_if(tables, [&](const auto& entry) {
    const KnownTable& table = entry.second;
    return !table.followed_as && (table.is_dropped || !has_been_renamed(table)) &&
           std::ranges::count(freed, table.relation, &NameFreed::relation) == 0;
  });
}

std::vector<KnownTable> Ledger::renamed_tables() const {
  std::vector<KnownTable> renamed;
  for (const KnownTable& table : tables | std::views::values) {
    // A dropped table's names are for the next table of its name.
    const bool awaits_successor = table.followed_as && table_named(table.name) == nullptr;
    if (has_been_renamed(table) && (!table.is_dropped || awaits_successor))
      renamed.push_back(table);
  }
  return renamed;
}

void Ledger::recall(const std::vector<KnownTable>& renamed) {
  const std::map<Oid, KnownTable> before = tables;
  for (const KnownTable& past : renamed) {
    std::set<Oid> heirs{table_for(past.name).relation};
    for (const auto& [relation, table] : before) {
      if (table.names.contains(past.name)) heirs.insert(relation);
    }
    for (const Oid heir : heirs) take_over_names(past, tables.at(heir));
  }
}

}  // namespace tidemark::mysql
