#include "sources/postgres/catalog/table_choice.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/text.h"
#include "os/log.h"

namespace tidemark::postgres {
namespace {

using TablesByName = std::map<TableName, const CatalogTable*>;

[[noreturn]] void refuse_missing(const TablesByName& tables, const TablePattern& pattern) {
  std::vector<std::string> names;
  for (const auto& [name, table] : tables) {
    if (table->streamable()) names.push_back(name.text());
  }
  const auto exact = pattern.exact();
  const std::string wanted = exact ? exact->text() : pattern.text();
  throw StopError{exact ? fmt::format("table {} does not exist", wanted)
                        : fmt::format("no table matches {}", wanted),
                  names.empty()
                      ? "create it, or check the database in the source URL"
                      : fmt::format("create it, or correct the list of tables; the nearest is {}",
                                    nearest(wanted, {names.begin(), names.end()}))};
}

void require_streamable(const CatalogTable& table) {
  if (table.streamable()) return;
  if (!table.logged) {
    throw StopError{
        fmt::format("{} is unlogged, so its changes are not in the WAL", table.name.text()),
        fmt::format("ALTER TABLE {} SET LOGGED;", table.name.sql())};
  }
  throw StopError{fmt::format("{} is a view or a foreign table, which has no changes of its own",
                              table.name.text()),
                  "list the tables that it reads"};
}

void add_matches(const TablesByName& tables, const TablePattern& glob, std::set<Oid>& chosen) {
  bool any = false;
  for (const auto& [name, table] : tables) {
    if (!glob.matches(name)) continue;
    if (!table->logged) log::warning("passing over {}, which is unlogged", name.text());
    if (!table->streamable()) continue;
    chosen.insert(table->oid);
    any = true;
  }
  // Debezium's lists often name tables that are yet to come.
  if (!any && glob.is_regex()) {
    log::warn_once(fmt::format("no table matches {}", glob.text()));
  } else if (!any) {
    refuse_missing(tables, glob);
  }
}

}  // namespace

std::vector<Oid> choose_tables(const Catalog& catalog, const std::vector<TablePattern>& patterns) {
  TablesByName tables;
  for (const auto& [oid, table] : catalog.tables()) tables[table.name] = &table;

  std::set<Oid> named;
  std::set<Oid> chosen;
  for (const TablePattern& pattern : patterns) {
    if (const auto name = pattern.exact()) {
      const auto found = tables.find(*name);
      if (found == tables.end()) refuse_missing(tables, pattern);
      require_streamable(*found->second);
      named.insert(found->second->oid);
      chosen.insert(found->second->oid);
    } else {
      add_matches(tables, pattern, chosen);
    }
  }

  std::vector<Oid> ordered;
  for (const auto& [name, table] : tables) {
    if (!chosen.contains(table->oid)) continue;
    const std::vector<Oid> above = catalog.lineage(table->parent);
    const auto parent = std::ranges::find_if(above, [&](Oid oid) { return chosen.contains(oid); });
    if (parent == above.end()) {
      ordered.push_back(table->oid);
    } else if (named.contains(table->oid)) {
      throw UsageError{
          fmt::format("{} is a duplicate: it is a partition of {}, which is also listed",
                      name.text(), catalog.at(*parent).name.text()),
          "list only one of the two"};
    }
  }
  return ordered;
}

}  // namespace tidemark::postgres
