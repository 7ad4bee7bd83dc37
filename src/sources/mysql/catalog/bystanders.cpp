#include "sources/mysql/catalog/bystanders.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark::mysql {
namespace {

// The server allows no trigger there. RDS and Cloud SQL write their heartbeats to it.
constexpr std::string_view kServersDatabase = "mysql";

std::set<TableName> names_from(Connection& sql, const std::string& query) {
  std::set<TableName> names;
  for (const auto& row : sql.query(query)) names.insert({row[0], row[1]});
  return names;
}

std::set<TableName> tables_with_visible_triggers(Connection& sql) {
  const std::string user = sql.value("SELECT CURRENT_USER()");
  const std::string grantee =
      fmt::format("'{}'@'{}'", user.substr(0, user.rfind('@')), user.substr(user.rfind('@') + 1));
  std::set<TableName> names;
  for (const auto& row : sql.query("SELECT TABLE_SCHEMA, TABLE_NAME, GRANTEE FROM "
                                   "information_schema.TABLE_PRIVILEGES WHERE PRIVILEGE_TYPE = "
                                   "'TRIGGER'")) {
    if (row[2] == grantee) names.insert({row[0], row[1]});
  }
  return names;
}

// Whether the name stands for another table after the effect, or for none.
bool takes_name(const Effect& effect, const TableName& name) {
  if (const auto* const creation = std::get_if<Creation>(&effect))
    return !creation->may_have_existed && creation->table == name;
  if (const auto* const dropping = std::get_if<Dropping>(&effect))
    return dropping->table == name || dropping->table == TableName{name.schema, ""};
  if (const auto* const renaming = std::get_if<Renaming>(&effect))
    return renaming->table == name || renaming->to == name;
  const auto* const view = std::get_if<ViewDropping>(&effect);
  return view != nullptr && view->view == name;
}

bool may_change_triggers(const Effect& effect, const TableName& name) {
  const auto* const change = std::get_if<TriggerChange>(&effect);
  return takes_name(effect, name) ||
         (change != nullptr &&
          (change->tables.contains(name) || change->tables.contains({name.schema, ""})));
}

}  // namespace

Bystanders Bystanders::read(Connection& sql, const std::map<TableName, CatalogTable>& followed) {
  Bystanders found;
  for (const TableName& name : tables_with_visible_triggers(sql)) {
    if (followed.contains(name)) continue;
    const std::string schema = text_literal(name.schema);
    const std::string table = text_literal(name.table);
    // Other engines, such as MERGE, may keep their rows in other tables.
    const std::set<TableName> plain = names_from(
        sql, fmt::format("SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE "
                         "TABLE_SCHEMA = {} AND TABLE_NAME = {} AND ENGINE IN ('InnoDB', 'MyISAM', "
                         "'Aria', 'MEMORY')",
                         schema, table));
    const std::set<TableName> triggered = names_from(
        sql, fmt::format("SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE FROM "
                         "information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} AND "
                         "EVENT_OBJECT_TABLE = {}",
                         schema, table));
    if (plain.contains(name) && triggered.empty()) found.targets_.insert(name);
  }
  if (found.rests_on_catalog()) found.readable_ = list_tables(sql).tables;
  return found;
}

bool Bystanders::pass_over(const Effect& effect) {
  const auto* const write = std::get_if<UnknownWrite>(&effect);
  if (write == nullptr || !write->target) return false;
  const bool is_bystander = targets_.contains(*write->target);
  const auto is_readable = [this](const TableName& name) {
    return name.schema == kServersDatabase || readable_.contains(name);
  };
  if ((!is_bystander && write->target->schema != kServersDatabase) ||
      !std::ranges::all_of(write->reads, is_readable))
    return false;
  if (is_bystander) relied_targets_.insert(*write->target);
  relied_reads_.insert(write->reads.begin(), write->reads.end());
  return true;
}

bool Bystanders::belied_by(const Effect& effect) const {
  // A table that was read can have been a view only if one has lost that name since.
  const auto* const view = std::get_if<ViewDropping>(&effect);
  const auto* const renaming = std::get_if<Renaming>(&effect);
  const auto* const dropping = std::get_if<Dropping>(&effect);
  const auto was_view = [&](const TableName& name) {
    return (view != nullptr || renaming != nullptr ||
            (dropping != nullptr && dropping->table.table.empty())) &&
           takes_name(effect, name);
  };
  return std::ranges::any_of(relied_reads_, was_view) ||
         std::ranges::any_of(relied_targets_, [&](const TableName& name) {
           return may_change_triggers(effect, name);
         });
}

void Bystanders::forget(const Effect& effect) {
  if (std::holds_alternative<UnknownWrite>(effect)) return;
  std::erase_if(targets_, [&](const TableName& name) { return may_change_triggers(effect, name); });
  std::erase_if(readable_, [&](const TableName& name) { return takes_name(effect, name); });
}

bool Bystanders::still_holds_in(const Bystanders& later) const {
  return std::ranges::includes(later.targets_, targets_);
}

}  // namespace tidemark::mysql
