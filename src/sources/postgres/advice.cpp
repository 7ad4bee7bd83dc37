#include "sources/postgres/advice.h"

#include <fmt/core.h>

#include "core/text.h"
#include "core/units.h"
#include "sources/postgres/server.h"

namespace tidemark::postgres {

Problem pooler_risk() {
  return {
      "the source is reached through a pooler, which may refuse replication, and share or reset "
      "a connection's settings",
      "point the source URL at PostgreSQL's own port"};
}

std::vector<Problem> server_risks(Connection& sql, const std::string& own_slot) {
  std::vector<Problem> risks;
  const Result facts = sql.query(
      "SELECT pg_backend_pid(), current_setting('max_slot_wal_keep_size') = '-1',"
      " pg_is_in_recovery() AND NOT current_setting('hot_standby_feedback')::bool");
  // A pooler makes up the id that a connection is told at its start.
  if (facts.front().number<int>(0) != sql.backend_pid()) risks.push_back(pooler_risk());
  if (facts.front().flag(1)) {
    risks.push_back(
        {"max_slot_wal_keep_size is not set, so a slot that is not read can fill the server's disk",
         "choose a size that the disk can spare: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; "
         "SELECT pg_reload_conf();"});
  }
  if (facts.front().flag(2)) {
    risks.push_back(
        {"hot_standby_feedback is off, so vacuum on the primary can invalidate the slot and cancel "
         "a load",
         "on the standby, set primary_slot_name, and ALTER SYSTEM SET hot_standby_feedback = on; "
         "SELECT pg_reload_conf();"});
  }
  if (sql.server_encoding() == "SQL_ASCII") {
    risks.push_back(
        {"the database's encoding is SQL_ASCII, which lets any bytes in. They are read "
         "as UTF-8, and a row with others is a bad row",
         R"(set on_reject = "dead_letter" in each sink, so that such a row stops nothing)"});
  }
  for (const ResultRow& row :
       sql.query(fmt::format("SELECT slot_name, greatest({} - restart_lsn, 0)::int8"
                             "  FROM pg_replication_slots s WHERE NOT active AND slot_name <> $1"
                             "   AND NOT (pg_is_in_recovery() AND"
                             "            to_jsonb(s) @> '{{\"synced\": true}}') ORDER BY 1",
                             kFlushedWalEnd),
                 {own_slot})) {
    risks.push_back({fmt::format("nothing is reading slot {}, which keeps {} of WAL", row.text(0),
                                 size_text(row.number<std::uint64_t>(1))),
                     fmt::format("if it is abandoned: SELECT pg_drop_replication_slot({});",
                                 quote_literal(row.text(0)))});
  }
  return risks;
}

std::vector<Problem> toast_risks(Connection& sql, const std::vector<SourceTable>& tables) {
  std::vector<Problem> risks;
  for (const SourceTable& table : tables) {
    const Table& shape = *table.shape;
    if (table.is_document() || table.hidden || shape.logs_whole_rows) continue;
    std::vector<std::string> columns;
    // Only a value of about 2 kB or more is stored apart.
    for (const ResultRow& row :
         sql.query("SELECT attname FROM pg_attribute"
                   " WHERE attrelid = $1 AND attnum > 0 AND attstorage IN ('x', 'e')"
                   "   AND NOT (atttypid IN ('varchar'::regtype, 'bpchar'::regtype)"
                   "            AND atttypmod BETWEEN 0 AND 500) ORDER BY attnum",
                   {std::to_string(table.oid)})) {
      const auto column = shape.find(row.text(0));
      if (column && std::ranges::count(shape.key, *column) == 0)
        columns.push_back(display_identifier(row.text(0)));
    }
    if (columns.empty()) continue;
    risks.push_back(
        {fmt::format("updates of {} leave out large (TOAST) values of {} that they do not change, "
                     "so events may lack them, or a sink must read them again",
                     shape.name.text(), join(columns)),
         fmt::format("if such values can exceed 2 kB: ALTER TABLE {} REPLICA IDENTITY FULL;{}",
                     shape.name.sql(),
                     shape.partitioned ? " and the same for each partition" : "")});
  }
  return risks;
}

}  // namespace tidemark::postgres
