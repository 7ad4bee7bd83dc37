#include "sources/postgres/upgrades.h"

#include <fmt/core.h>

namespace tidemark::postgres {

std::string upgraded_from(Connection& sql) {
  return sql.query("SELECT current_setting('tidemark.upgraded_from', true)").front().text(0);
}

bool is_upgrade_of(const StreamRecord& record, const SourceSchema& schema, Connection& sql) {
  // The setting may have been made ahead of the upgrade, which carries it over.
  const bool is_new_cluster = schema.id.system_id == "unknown"
                                  ? schema.publication.oid != record.publication
                                  : schema.id.system_id != record.server.system_id;
  return is_new_cluster && upgraded_from(sql) == record.server.system_id;
}

std::optional<Problem> unconfirmed_upgrade(Connection& sql, const StreamFacts& facts,
                                           const SourceMemory& memory) {
  const auto record = StreamRecord::of(memory);
  if (!record || sql.server_version() < 170000 || !could_be_upgrade(facts, memory, *record) ||
      facts.upgraded_from == record->server.system_id)
    return std::nullopt;
  const std::string database = sql.query("SELECT quote_ident(current_database())").front().text(0);
  return Problem{
      fmt::format("the state belongs to another server (system {}) than the source (system {}), "
                  "which has slot {} all the same, as after pg_upgrade",
                  record->server.system_id, facts.server.system_id, facts.slot_name),
      fmt::format(
          "if pg_upgrade brought that slot along, go on without a reload: ALTER DATABASE {} "
          "SET tidemark.upgraded_from = {}; in any other case that would lose changes, so "
          "set on_gap = \"reload\" under [source]",
          database, quote_literal(record->server.system_id))};
}

TableLayout after_upgrade(TableLayout before, const TableLayout& now) {
  for (auto& [number, column] : before.columns) {
    if (now.columns.contains(number)) column.altered_in = now.columns.at(number).altered_in;
  }
  for (auto& [oid, leaf] : before.leaves) {
    if (now.leaves.contains(oid)) leaf = now.leaves.at(oid);
  }
  before.awaited_truncate = 0;
  return before;
}

}  // namespace tidemark::postgres
