#include "sources/mysql/read/exact_read.h"

#include <fmt/core.h>

#include "core/packed_row.h"
#include "core/text.h"
#include "os/wait.h"
#include "sources/mysql/read/table_rows.h"

namespace tidemark::mysql {
namespace {

// MySQL lets a waiting READ lock be overtaken by writers, and it is held for two round trips.
GtidSet begin_snapshot_under_lock(const MySqlSurvey& survey, const TableName& table,
                                  Connection& sql, const std::stop_token& stop) {
  Connection locker{survey.source().endpoint, stop};
  try {
    locker.require_server(sql.server_identity());
    locker.query(fmt::format("LOCK TABLES {} READ", backquoted(table)));
  } catch (const ServerError& error) {
    if (!error.is_denial()) throw RetryError{error.message()};
    const Problem lack = survey.server.lack_of("LOCK TABLES", backquoted(table.schema) + ".*");
    throw StopError{
        lack.cause + ", and the server is too busy for a table without a key to be loaded without",
        lack.fix};
  }
  GtidSet shown = logged_transactions(sql);
  sql.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
  locker.query("UNLOCK TABLES");
  return shown;
}

}  // namespace

ExactRead read_exactly(const MySqlSurvey& survey, std::vector<TableId> tables,
                       const std::stop_token& stop) {
  constexpr int kTriesWithoutLock = 200;
  Connection sql{survey.source().endpoint, stop, kPatienceForRows};
  std::optional<GtidSet> shown;
  for (int i = 0; !shown && i < kTriesWithoutLock; ++i) shown = begin_exact_snapshot(sql);
  // Holding one table's lock while waiting for another's could deadlock the application.
  if (!shown) tables.resize(1);
  ExactRead read{(shown ? *shown
                        : begin_snapshot_under_lock(
                              survey, survey.table_read_for(tables.front()).name, sql, stop))
                     .boundary()};
  std::uint64_t bytes = 0;
  for (const TableId table : tables) {
    Spool& spool = read.tables.try_emplace(table, survey.source().spill_dir).first->second;
    TableRows{survey, table}.read_whole(sql, [&](Row row) {
      const std::string packed = pack(row);
      bytes += packed.size();
      if (bytes > survey.source().spill_limit)
        throw StopError{fmt::format("{} must be read at once, and is larger than spill_limit",
                                    survey.tables[table].shape->name.text()),
                        "give it a primary key, or raise that under [source]"};
      spool.add(packed);
    });
  }
  sql.query("COMMIT");
  return read;
}

}  // namespace tidemark::mysql
