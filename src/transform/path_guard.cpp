#include "transform/path_guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "config/table_rules.h"
#include "core/text.h"
#include "format/json_text.h"

namespace tidemark {
namespace {

// A name that one of the column's paths has at the same step is no slip for another's.
PathReach without_listed_names(PathReach reach, const JsonHiding& hiding,
                               const ShapePlan::Origin& origin) {
  const std::size_t step = hiding.path.size() - reach.steps_left;
  std::erase_if(reach.near_names, [&](const std::string& name) {
    return std::ranges::any_of(origin.json_hidings, [&](const JsonHiding& other) {
      return step < other.path.size() && is_spelled_alike(other.path[step].value_or(""), name);
    });
  });
  return reach;
}

[[noreturn]] void refuse_path(const std::string& path, const Table& table, const PathReach& reach) {
  std::vector<std::string> names(reach.near_names.size());
  std::ranges::transform(reach.near_names, names.begin(), display_identifier);
  throw StopError{
      fmt::format("the path {} has never matched and may be misspelt, since a row of {} has {}",
                  path, table.name.text(), join(names, " and ")),
      fmt::format("correct the path; or if it is right, list it under rare in its shape rule, as "
                  "in rare = [{}], which sends {} unhidden",
                  json_string(path), join(names, " and "))};
}

}  // namespace

void PathGuard::inspect(std::span<const Event> events) {
  for (const Event& event : events) {
    if (event.table == nullptr) continue;
    look_at(*event.table, event.old_row);
    look_at(*event.table, event.new_row);
  }
  drop_disproved();
  std::set<TableId> suspected;
  for (const auto& [path, suspicion] : suspicions_) suspected.insert(suspicion.table->id);
  for (const TableId table : suspected) look_at_first_rows(table);
  drop_disproved();
  if (std::exchange(has_news_, false)) setup_.save(setup_.steps_left);
  if (suspicions_.empty()) return;
  const auto& [path, suspicion] = *suspicions_.begin();
  refuse_path(path, *suspicion.table, suspicion.reach);
}

PathGuard::WatchedTable& PathGuard::watched(const Table& table) {
  WatchedTable& entry = tables_[table.id];
  if (entry.shape.get() == &table) return entry;
  entry = {table.shared_from_this()};
  const TableRules rules{setup_.rules, table};
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    ColumnFate fate = rules.fate_of(table.columns[i]);
    if (!fate.excluded && !fate.mask && !fate.json_hidings.empty())
      entry.columns.push_back({{.column = i, .json_hidings = std::move(fate.json_hidings)}});
  }
  return entry;
}

void PathGuard::look_at(const Table& table, Row row) {
  if (row.size() != table.columns.size()) return;
  std::vector<WatchedColumn>& columns = watched(table).columns;
  for (WatchedColumn& column : columns) {
    const std::size_t place = column.origin.column;
    try_paths(row[place], column.origin, *table.columns[place].type, column.reaches);
    for (std::size_t i = 0; i < column.reaches.size(); ++i) note_reach(table, column, i);
  }
  std::erase_if(columns, [](const WatchedColumn& column) {
    return !column.reaches.empty() && std::ranges::all_of(column.reaches, &PathReach::is_whole);
  });
}

void PathGuard::note_reach(const Table& table, WatchedColumn& column, std::size_t path) {
  const JsonHiding& hiding = column.origin.json_hidings[path];
  PathReach& reach = column.reaches[path];
  if (hiding.text.empty() || hiding.is_rare) {
    reach = {0};
    return;
  }
  std::size_t& least = setup_.steps_left.try_emplace(hiding.text, hiding.path.size()).first->second;
  if (reach.steps_left < least) {
    least = reach.steps_left;
    has_news_ = true;
  }
  if (least < reach.steps_left) reach = {least};
  if (reach.near_names.empty()) return;
  reach = without_listed_names(std::move(reach), hiding, column.origin);
  if (!reach.near_names.empty()) suspicions_[hiding.text] = {table.shared_from_this(), reach};
}

// A reader needs a key, and gives nothing else of a document.
void PathGuard::look_at_first_rows(TableId table) {
  const SurveyedTable& surveyed = setup_.survey->tables[table];
  if (surveyed.gone_at || surveyed.key.empty() || surveyed.is_document() ||
      !surveyed.read_obstacles.empty())
    return;
  setup_.survey->reader(table, setup_.stop)->read_after("", "", kRowsSampledForPaths, [&](Row row) {
    look_at(*surveyed.shape, row);
  });
}

void PathGuard::drop_disproved() {
  std::erase_if(suspicions_, [&](const auto& entry) {
    return setup_.steps_left.at(entry.first) < entry.second.reach.steps_left;
  });
}

}  // namespace tidemark
