#include "sources/postgres/catalog/column_history.h"

#include <algorithm>

#include "sources/postgres/visibility.h"

namespace tidemark::postgres {
namespace {

void take_attribute(const CatalogLook::Attribute& seen, Lsn at, ColumnPast& column) {
  const Lsn since = seen.predates_slot ? Lsn{} : at;
  const bool is_same_row = column.version == seen.version && column.dropped == seen.dropped &&
                           (seen.dropped || column.name == seen.name);
  column.version_since = is_same_row ? std::min(column.version_since, since) : since;
  column.version = seen.version;
  column.dropped = seen.dropped;
  column.key_type = seen.key_type;
  if (seen.dropped || !seen.is_surely_sent) {
    column.sent_since.reset();
  } else {
    column.sent_since = std::min(column.sent_since.value_or(since), since);
  }
  if (seen.dropped) return;
  column.name = seen.name;
  column.names.insert(seen.name);
}

// Columns are paired by their present names.
void inherit_column_names(const TablePast& from, TablePast& to) {
  std::map<std::string_view, const ColumnPast*> by_name;
  std::set<std::string> of_dropped;
  for (const auto& [number, column] : from.columns) {
    if (column.dropped) of_dropped.insert(column.names.begin(), column.names.end());
    if (!column.dropped) by_name[column.name] = &column;
  }
  for (auto& [number, column] : to.columns) {
    if (column.name.empty() && to.parent != 0) {
      column.names.insert(of_dropped.begin(), of_dropped.end());
    } else if (const auto twin = by_name.find(column.name);
               !column.dropped && twin != by_name.end()) {
      column.names.insert(twin->second->names.begin(), twin->second->names.end());
    }
  }
}

// A table that was dropped unseen may have had a column renamed first. One whose name has gone is
// taken to be the column of its namesake that stands in its place under a new name.
void inherit_by_place(const TablePast& from, TablePast& to) {
  auto old_column = from.columns.begin();
  for (auto& [number, column] : to.columns) {
    if (column.dropped) continue;
    while (old_column != from.columns.end() && old_column->second.dropped) ++old_column;
    if (old_column == from.columns.end()) return;
    const ColumnPast& before = (old_column++)->second;
    if (to.number_of(before.name) == 0 && from.number_of(column.name) == 0)
      column.names.insert(before.names.begin(), before.names.end());
  }
}

// A table that is rebuilt under its name, as online migrations do, is the same to its users. Its
// columns may have been renamed before that or after, so both ends of the old one's past count.
void inherit_from_namesake(const TablePast& last_seen, const TablePast& now, TablePast& to) {
  inherit_column_names(last_seen, to);
  inherit_column_names(now, to);
  if (now.gone_at) inherit_by_place(now, to);
  to.names.insert(last_seen.names.begin(), last_seen.names.end());
}

// What is known of one attribute number at one change.
struct Place {
  int number = 0;
  // Null if it may have had any name.
  const std::string* name = nullptr;
  // Zero if it may have had any type.
  Oid type = 0;
  // It may be missing although a column with a higher number is there.
  bool may_be_skipped = true;
  bool may_be_unborn = true;

  [[nodiscard]] bool fits(const SentColumn& sent) const {
    return (name == nullptr || *name == sent.name) && (type == 0 || type == sent.type);
  }
};

// Nothing is known of a dropped table since the last look. Its key is taken to have stayed, if it
// has kept its name and type, or no change to it could be delivered at all.
std::vector<Place> places_in_dropped(const TablePast& table, std::size_t sent) {
  std::vector<Place> places;
  for (const auto& [number, column] : table.columns) {
    if (column.key_type != 0) {
      places.push_back({number, &column.name, column.key_type, false, false});
    } else {
      places.push_back({number});
    }
  }
  places.resize(places.size() + sent);
  return places;
}

std::vector<Place> places_in(const TablePast& table, Lsn commit) {
  std::vector<Place> places;
  for (const auto& [number, column] : table.columns) {
    const bool has_this_version = commit > column.version_since;
    if (has_this_version && column.dropped) continue;
    places.push_back({.number = number,
                      .name = has_this_version ? &column.name : nullptr,
                      .may_be_skipped = !column.sent_since,
                      .may_be_unborn = !column.sent_since || commit <= *column.sent_since});
  }
  return places;
}

// Transactions nearly always commit in the order of their ids. That is no proof, but it says which
// dropped columns were still there.
std::vector<Place> likely_places(std::vector<Place> places, const TablePast& table, Xid writer) {
  const auto dropped_in = [&](const Place& place) {
    const auto column = table.columns.find(place.number);
    return column != table.columns.end() && column->second.dropped ? column->second.version
                                                                   : writer;
  };
  std::erase_if(places, [&](const Place& place) { return precedes(dropped_in(place), writer); });
  for (Place& place : places)
    place.may_be_skipped = place.may_be_skipped && !precedes(writer, dropped_in(place));
  return places;
}

// For each column sent, the places that it takes in any arrangement. All are empty if there is
// none.
std::vector<std::set<int>> arrange(std::span<const SentColumn> sent,
                                   std::span<const Place> places) {
  const std::size_t columns = sent.size();
  // Whether the columns from i on can take the places from j on.
  std::vector<std::vector<bool>> can_finish(columns + 1, std::vector<bool>(places.size() + 1));
  can_finish[columns][places.size()] = true;
  for (std::size_t j = places.size(); j-- > 0;) {
    can_finish[columns][j] = places[j].may_be_unborn && can_finish[columns][j + 1];
    for (std::size_t i = 0; i < columns; ++i) {
      can_finish[i][j] = (places[j].may_be_skipped && can_finish[i][j + 1]) ||
                         (can_finish[i + 1][j + 1] && places[j].fits(sent[i]));
    }
  }
  std::vector<std::set<int>> numbers(columns);
  std::set<std::size_t> starts{0};
  for (std::size_t i = 0; i < columns; ++i) {
    std::set<std::size_t> next;
    for (const std::size_t j : starts) {
      if (j == places.size()) break;
      if (can_finish[i + 1][j + 1] && places[j].fits(sent[i])) {
        numbers[i].insert(places[j].number);
        next.insert(j + 1);
      }
      if (places[j].may_be_skipped) starts.insert(j + 1);
    }
    starts = std::move(next);
  }
  return numbers;
}

// A name stays with a column for good, so one that still exists takes it only if it likely had
// it.
void learn_names(std::span<const SentColumn> sent, const std::vector<std::set<int>>& likely,
                 TablePast& table, ColumnHistory::Identified& found) {
  for (std::size_t i = 0; i < sent.size(); ++i) {
    for (const int number : found.numbers[i]) {
      if (number == 0) continue;
      ColumnPast& column = table.columns.at(number);
      if (column.dropped) {
        column.names.insert(sent[i].name);
      } else if (likely[i].contains(number) && (!table.gone_at || likely[i].size() == 1)) {
        found.has_new_name = column.names.insert(sent[i].name).second || found.has_new_name;
      }
    }
  }
}

}  // namespace

int TablePast::number_of(std::string_view column) const {
  const auto found = std::ranges::find_if(columns, [column](const auto& entry) {
    return !entry.second.dropped && entry.second.name == column;
  });
  return found == columns.end() ? 0 : found->first;
}

ColumnIdentity TablePast::identity_of(const std::string& column,
                                      const std::set<int>& numbers) const {
  ColumnIdentity identity{.is_uncertain = numbers.size() != 1};
  std::set<std::string> all{column};
  for (const int number : numbers) {
    const auto past = columns.find(number);
    if (past == columns.end()) continue;
    all.insert(past->second.names.begin(), past->second.names.end());
    if (!gone_at && !past->second.dropped && (numbers.size() == 1 || past->second.name == column))
      identity.number = number;
  }
  if (all.size() == 1) return identity;
  for (const auto& [number, other] : columns) {
    if (numbers.contains(number)) continue;
    std::ranges::set_intersection(
        all, other.names, std::inserter(identity.shared_names, identity.shared_names.end()));
  }
  all.erase(column);
  identity.other_names = std::move(all);
  return identity;
}

void ColumnHistory::take(const CatalogLook& look, const std::vector<Oid>& asked) {
  std::multimap<TableName, std::pair<Oid, TablePast>> by_former_name;
  std::vector<Oid> newcomers;
  if (std::ranges::any_of(look.tables, [&](const auto& t) { return !tables.contains(t.first); })) {
    for (const auto& [oid, table] : tables) {
      if (table.parent != 0) continue;
      for (const TableName& name : table.names) by_former_name.emplace(name, std::pair{oid, table});
    }
  }
  for (const Oid oid : asked) {
    const auto table = tables.find(oid);
    if (table != tables.end() && !look.tables.contains(oid) && !table->second.gone_at)
      table->second.gone_at = look.at;
  }
  for (const auto& [oid, seen] : look.tables) {
    const auto [entry, is_new] = tables.try_emplace(oid);
    TablePast& table = entry->second;
    table.has_stood_alone = table.has_stood_alone || seen.parent == 0;
    table.name = seen.name;
    table.names.insert(seen.name);
    table.parent = seen.parent;
    table.gone_at.reset();
    for (const CatalogLook::Attribute& attribute : seen.attributes)
      take_attribute(attribute, look.at, table.columns[attribute.number]);
    if (is_new) newcomers.push_back(oid);
  }
  for (const Oid oid : newcomers) {
    TablePast& table = tables.at(oid);
    for (auto [before, end] = by_former_name.equal_range(table.name); before != end; ++before)
      inherit_from_namesake(before->second.second, tables.at(before->second.first), table);
  }
  for (const auto& [oid, seen] : look.tables) {
    TablePast& table = tables.at(oid);
    for (Oid above = seen.parent; look.tables.contains(above); above = tables.at(above).parent) {
      inherit_column_names(tables.at(above), table);
      table.names.insert(tables.at(above).names.begin(), tables.at(above).names.end());
    }
  }
}

void ColumnHistory::share_with_root(Oid partition, Oid root) {
  const auto found = tables.find(partition);
  if (partition == root || found == tables.end() || !found->second.has_stood_alone) return;
  inherit_column_names(found->second, tables.at(root));
  tables.at(root).names.insert(found->second.names.begin(), found->second.names.end());
}

bool ColumnHistory::share_with_partition(Oid root, Oid partition) {
  const TablePast& from = tables.at(root);
  TablePast& to = tables.at(partition);
  const TablePast before = to;
  to.names.insert(from.names.begin(), from.names.end());
  // Since it left, either may have renamed its columns, so they are paired by any name.
  for (const auto& [number, column] : before.columns) {
    for (const auto& [other_number, other] : from.columns) {
      if (std::ranges::find_first_of(column.names, other.names) != column.names.end())
        to.columns.at(number).names.insert(other.names.begin(), other.names.end());
    }
  }
  return to != before;
}

ColumnHistory::Identified ColumnHistory::identify(Oid oid, std::span<const SentColumn> sent,
                                                  Xid writer, Lsn commit) {
  TablePast& table = tables.at(oid);
  std::vector<Place> places =
      table.gone_at ? places_in_dropped(table, sent.size()) : places_in(table, commit);
  Identified found{arrange(sent, places)};
  if (!sent.empty() && found.numbers.front().empty()) {
    // What was assumed does not hold, as when a column list came and went unseen.
    places.clear();
    for (const auto& [number, column] : table.columns) places.push_back({number});
    places.resize(places.size() + sent.size());
    found.numbers = arrange(sent, places);
  }
  const auto is_uncertain = [](const std::set<int>& numbers) { return numbers.size() > 1; };
  std::vector<std::set<int>> likely = found.numbers;
  if (!table.gone_at && std::ranges::any_of(found.numbers, is_uncertain)) {
    for (const auto& [number, column] : table.columns) {
      if (column.version_since >= commit)
        found.certain_after = std::max(found.certain_after, std::optional{column.version_since});
    }
    auto narrowed = arrange(sent, likely_places(places, table, writer));
    if (!narrowed.front().empty()) likely = std::move(narrowed);
  }
  learn_names(sent, likely, table, found);
  return found;
}

}  // namespace tidemark::postgres
