#include "sinks/postgres/schema/renamed_tables.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark::replica {
namespace {

using postgres::Connection;

struct Move {
  std::string claim;
  Target target;
  bool is_made = false;
};

std::optional<Target> target_with(Connection& sql, Oid oid) {
  const postgres::Result name = sql.query(
      "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE "
      "c.oid = $1",
      {std::to_string(oid)});
  return name.empty() ? std::nullopt
                      : Target::find(sql, {name.front().text(0), name.front().text(1)});
}

std::map<TableId, Move> find_moves(Connection& sql, const Writers& writers,
                                   const std::string& source,
                                   const std::map<TableId, TargetEntry>& entries) {
  std::multimap<Oid, const Claims::value_type*> by_relation;
  for (const auto& claim : writers.stored()) {
    const std::optional<Layout>& layout = claim.second.layout;
    if (layout && layout->source == source && layout->relation != 0 &&
        writers.is_at_home(claim.second))
      by_relation.emplace(layout->relation, &claim);
  }
  std::map<TableId, Move> moves;
  for (const auto& [id, entry] : entries) {
    if (entry.is_document) continue;
    for (auto [found, end] = by_relation.equal_range(entry.at_start->relation); found != end;
         ++found) {
      const auto& [name, claim] = *found->second;
      const Layout layout = claim.layout.value_or(Layout{});
      if (layout.table == entry.at_start->name) {
        moves.erase(id);
        break;
      }
      if (auto target = target_with(sql, claim.oid))
        moves[id] = {name, std::move(*target), layout.is_made};
    }
  }
  return moves;
}

}  // namespace

void locate_renamed_tables(Connection& sql, const Writers& writers, const std::string& source,
                           std::map<TableId, TargetEntry>& entries) {
  std::map<TableId, Move> moves = find_moves(sql, writers, source, entries);
  if (moves.empty()) return;
  const auto is_moving = [&](Oid table) {
    return std::ranges::any_of(moves,
                               [&](const auto& move) { return move.second.target.oid == table; });
  };
  std::map<TableId, Move> blocked;
  const auto is_blocked = [&](const auto& move) {
    const Oid occupant = entries.at(move.first).oid();
    return occupant != 0 && !is_moving(occupant) && blocked.insert(move).second;
  };
  while (std::erase_if(moves, is_blocked) > 0) {
  }
  for (auto& [id, entry] : entries) {
    if (is_moving(entry.oid())) entry.target.reset();
  }
  for (auto& [id, move] : moves) {
    entries.at(id).former_claim = move.claim;
    entries.at(id).target = std::move(move.target);
  }
  // Its rows are read into the table that has its name, so one that we made for it is left over.
  for (auto& [id, move] : blocked) {
    const auto has_it = [oid = move.target.oid](const auto& entry) {
      return entry.second.oid() == oid;
    };
    if (move.is_made && std::ranges::none_of(entries, has_it))
      entries.at(id).leftover = move.target.name;
  }
}

std::vector<std::string> renaming_statements(Connection& sql,
                                             const std::map<TableId, TargetEntry>& entries) {
  std::map<TableName, TableName> moves;
  for (const auto& [id, entry] : entries) {
    if (entry.target && entry.target->name != entry.name) moves[entry.target->name] = entry.name;
  }
  std::vector<std::string> aside;
  std::vector<std::string> statements;
  for (const auto& [from, to] : moves) {
    TableName now = from;
    const auto rename = [&now](const std::string& table, std::vector<std::string>& list) {
      if (now.table == table) return;
      list.push_back(
          fmt::format("ALTER TABLE {} RENAME TO {}", now.sql(), quote_identifier(table)));
      now.table = table;
    };
    const bool is_in_the_way =
        std::ranges::any_of(moves, [&now](const auto& other) { return other.second == now; });
    if (is_in_the_way || (now.schema != to.schema && now.table != to.table))
      rename(fmt::format("tidemark_moving_{}", aside.size()), aside);
    if (now.schema != to.schema) {
      if (sql.query("SELECT FROM pg_namespace WHERE nspname = $1", {to.schema}).empty())
        statements.push_back("CREATE SCHEMA IF NOT EXISTS " + quote_identifier(to.schema));
      statements.push_back(
          fmt::format("ALTER TABLE {} SET SCHEMA {}", now.sql(), quote_identifier(to.schema)));
      now.schema = to.schema;
    }
    rename(to.table, statements);
  }
  aside.insert(aside.end(), statements.begin(), statements.end());
  return aside;
}

}  // namespace tidemark::replica
