#include "sources/mysql/catalog/cascades.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"

namespace tidemark::mysql {
namespace {

// `watched` are the changes to the key's own table that matter.
void add_causes(const ForeignKey& key, const Cascade& watched, Cascade& causes) {
  const bool sets_watched = std::ranges::any_of(
      key.columns, [&](const std::string& column) { return watched.on_update.contains(column); });
  causes.on_delete |=
      key.on_delete == "CASCADE" ? watched.on_delete : !key.on_delete.empty() && sets_watched;
  if (!key.on_update.empty() && sets_watched)
    causes.on_update.insert(key.parent_columns.begin(), key.parent_columns.end());
}

std::string backquoted_list(const std::vector<std::string>& names) {
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(),
                         [](const std::string& name) { return backquoted(name); });
  return join(quoted);
}

}  // namespace

std::map<TableName, Cascade> cascades_into(const CatalogTable& table,
                                           const std::map<TableName, CatalogTable>& catalog) {
  Cascade any_change{true};
  for (const CatalogColumn& column : table.columns) any_change.on_update.insert(column.name);
  std::map<TableName, Cascade> causes;
  for (const ForeignKey& key : table.foreign_keys) add_causes(key, any_change, causes[key.parent]);
  for (std::map<TableName, Cascade> before; before != causes;) {
    before = causes;
    for (const auto& [name, watched] : before) {
      if (!catalog.contains(name)) continue;
      for (const ForeignKey& key : catalog.at(name).foreign_keys)
        add_causes(key, watched, causes[key.parent]);
    }
  }
  std::erase_if(causes, [](const auto& cause) { return cause.second == Cascade{}; });
  return causes;
}

// A key cannot be dropped and added under one name in one statement.
std::string statements_against_deletes(const CatalogTable& table) {
  std::vector<std::string> statements;
  for (const ForeignKey& key : table.foreign_keys) {
    if (key.on_delete.empty()) continue;
    statements.push_back(
        fmt::format("ALTER TABLE {0} DROP FOREIGN KEY {1}; ALTER TABLE {0} ADD CONSTRAINT {1} "
                    "FOREIGN KEY ({2}) REFERENCES {3} ({4}){5};",
                    backquoted(table.name), backquoted(key.name), backquoted_list(key.columns),
                    backquoted(key.parent), backquoted_list(key.parent_columns),
                    key.on_update.empty() ? "" : " ON UPDATE " + key.on_update));
  }
  return join(statements, " ");
}

}  // namespace tidemark::mysql
