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

// Returns false if the glob matches no streamable table.
bool add_matches(const TablesByName& tables, const TablePattern& glob, std::set<Oid>& chosen) {
  bool any = false;
  for (const auto& [name, table] : tables) {
    if (!glob.matches(name)) continue;

    if (!table->streamable()) continue;
    chosen.insert(table->oid);
    any = true;
  }
  return any;
}

}  // namespace

std::vector<Oid> choose_tables(const Catalog& catalog, const std::vector<TablePattern>& patterns,
                               const std::vector<Table>& dropped) {
  TablesByName tables;
  for (const auto& [oid, table] : catalog.tables()) tables[table.name] = &table;

  std::set<Oid> named;
  std::set<Oid> chosen;
  for (const TablePattern& pattern : patterns) {
    const auto name = pattern.exact();
    const bool has_gone =
        std::ranges::any_of(dropped, [&](const Table& gone) { return gone.is_among({pattern}); });
    // A migration that renames a table often leaves a view under its name. An unlogged namesake
    // must not stop the other tables either, and account_for_the_rest() reports it.
    if (const auto found = name ? tables.find(*name) : tables.end();
        found != tables.end() && (found->second->streamable() || !has_gone)) {
      require_streamable(*found->second);
      named.insert(found->second->oid);
      chosen.insert(found->second->oid);
      continue;
    }
    if ((!name && add_matches(tables, pattern, chosen)) || has_gone) continue;
    // Debezium's lists often name tables that are yet to come.
    if (name || !pattern.is_regex()) refuse_missing(tables, pattern);
    log::warn_once(fmt::format("no table matches {}", pattern.text()));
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
