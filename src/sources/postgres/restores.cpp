#include "sources/postgres/restores.h"

#include <fmt/core.h>

#include "core/units.h"
#include "os/log.h"
#include "os/process.h"
#include "pgwire/server_facts.h"
#include "pgwire/wire_reader.h"
#include "sources/postgres/catalog/publication.h"

namespace tidemark::postgres {
namespace {

// The server keeps all that it decodes in a temporary file until the query ends.
constexpr std::uint64_t kMostWalToReread = 1024 * kMiB;
// Decoding also waits for the standbys in synchronized_standby_slots, which may be down.
constexpr Duration kLongestReread = std::chrono::minutes{10};

// The last Begin below a position that has an insert, update, delete or truncate after it, of which
// only PostgreSQL 14 sends others. Bytes 2 to 9 of a Begin are its commit's LSN, and 10 to 17 its
// time.
constexpr const char* kLastCommitQuery = R"(
  SELECT '0/0'::pg_lsn + at, time FROM (
    SELECT min(('x' || encode(substr(data, 2, 8), 'hex'))::bit(64)::int8)
             FILTER (WHERE get_byte(data, 0) = ascii('B')) AS at,
           min(('x' || encode(substr(data, 10, 8), 'hex'))::bit(64)::int8)
             FILTER (WHERE get_byte(data, 0) = ascii('B')) AS time
      FROM pg_logical_slot_peek_binary_changes({0}, '{1}', NULL, 'proto_version', '1',
                                               'publication_names', {2})
     GROUP BY xid
    HAVING bool_or(chr(get_byte(data, 0)) IN ('I', 'U', 'D', 'T'))) AS commits
   WHERE '0/0'::pg_lsn + at < '{1}' ORDER BY at DESC LIMIT 1)";

// Whether the transaction that commits at a position has a change or a message.
constexpr const char* kCommitAtQuery = R"(
  SELECT 1 FROM pg_logical_slot_peek_binary_changes({0}, '{1}', NULL, 'proto_version', '1',
                                                    'publication_names', {2}, 'messages', 'true')
   GROUP BY xid
  HAVING bool_or(chr(get_byte(data, 0)) IN ('I', 'U', 'D', 'T', 'M'))
     AND '0/0'::pg_lsn + min(('x' || encode(substr(data, 2, 8), 'hex'))::bit(64)::int8)
                           FILTER (WHERE get_byte(data, 0) = ascii('B')) = '{3}')";

constexpr const char* kSessionsMayDiffer =
    "PostgreSQL 14 may decode a partitioned table differently in each session";

// A session of PostgreSQL 14 does not notice that a partition was attached or detached.
bool may_differ_by_session(Connection& sql) {
  return sql.server_version() < 150000 &&
         !sql.query(
                 "SELECT 1 FROM pg_publication_rel JOIN pg_partitioned_table"
                 "    ON partrelid = prrelid LIMIT 1")
              .empty();
}

std::optional<Evidence::Commit> last_commit_below(Lsn end, const SourceConfig& source,
                                                  const std::stop_token& stop) {
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  const std::string publication = prepare_for_pgoutput(sql, source.publication);
  const Result last = sql.query(fmt::format(fmt::runtime(kLastCommitQuery),
                                            quote_literal(source.slot), end.text(), publication),
                                {}, kLongestReread);
  if (sql.skipped_changes()) throw SqlError{"", "the server skipped changes", {}};
  if (last.empty()) return std::nullopt;
  return Evidence::Commit{
      last.front().lsn(0),
      kPostgresEpoch + Timestamp::duration{last.front().number<std::int64_t>(1)}};
}

std::optional<std::string> contradiction(const Evidence& evidence, Lsn slot,
                                         const std::optional<Evidence::Commit>& last) {
  if (last && last->at >= evidence.quiet_from) {
    return fmt::format("it has a commit at {}, where the stream had none", last->at.text());
  }
  // Evidence that is not next to its quiet range may have had other commits after it.
  const auto& ours = evidence.commit;
  if (!ours || ours->at < slot || last == ours ||
      (last && last->at > ours->at && ours->at.next() < evidence.quiet_from))
    return std::nullopt;
  return fmt::format("it lacks the commit at {}, which the stream had", ours->at.text());
}

struct Reread {
  std::optional<std::string> contradiction;
  // Why the slot could not be asked.
  std::optional<std::string> obstacle;
};

Reread ask_slot(const Checkpoint& checkpoint, Lsn slot, const std::set<Lsn>& restarts,
                const SourceConfig& source, const std::stop_token& stop) try {
  const auto evidence = Bookmark::of(checkpoint).evidence;
  if (!evidence || slot >= evidence->quiet_until) return {};
  const Lsn end = evidence->quiet_until;
  if (end.offset() - slot.offset() > kMostWalToReread)
    return {.obstacle = "too much WAL lies between"};
  if (const auto next = restarts.upper_bound(slot); next != restarts.end() && *next < end)
    return {.obstacle = "PostgreSQL 14 cannot decode past a change of partitions in one session"};
  return {contradiction(*evidence, slot, last_commit_below(end, source, stop))};
} catch (const SqlError& error) {
  return {.obstacle = std::string{error.message()}};
}

Reread ask_copy_of_slot(Lsn commit, const SourceConfig& source, Connection& sql) try {
  const std::string copy = "tidemark_restore_" + random_id();
  sql.query("SELECT pg_copy_logical_replication_slot($1, $2, true)", {source.slot, copy});
  const auto slot = find_slot(sql, copy);
  if (!slot || slot->confirmed > commit) return {.obstacle = "the slot has passed it"};
  if (commit.offset() - slot->confirmed.offset() > kMostWalToReread)
    return {.obstacle = "too much WAL lies between"};
  const std::string publication = prepare_for_pgoutput(sql, source.publication);
  const Result found = sql.query(fmt::format(fmt::runtime(kCommitAtQuery), quote_literal(copy),
                                             commit.next().text(), publication, commit.text()),
                                 {}, kLongestReread);
  if (!found.empty()) return {};
  if (sql.skipped_changes()) return {.obstacle = "the server skipped changes"};
  if (may_differ_by_session(sql)) return {.obstacle = kSessionsMayDiffer};
  return {fmt::format("it lacks the commit at {}, which a sink holds", commit.text())};
} catch (const SqlError& error) {
  return {.obstacle = std::string{error.message()}};
}

Restore suspect_restore(const std::string& sign, const std::string& obstacle) {
  log::warning(
      "{}, and a restore cannot be ruled out: {}. If the server was restored, stop the pipeline, "
      R"(drop the slot, and run once with on_gap = "reload" under [source])",
      sign, obstacle);
  return {.is_suspected = true};
}

}  // namespace

Restore find_restore(const SourceConfig& source, const StreamFacts& facts,
                     const SourceMemory& memory, const std::stop_token& stop) {
  const auto record = StreamRecord::of(memory);
  if (!record || record->server != facts.server || !memory.released || !facts.slot ||
      facts.slot->holder)
    return {};
  const Lsn slot = facts.slot->confirmed;
  const Checkpoint last_read = last_read_in_history(facts, memory).value_or(*memory.released);
  if (facts.wal_end < last_read.offset) {
    return {
        fmt::format("the server was restored: its WAL ends at {}, and the stream had reached {}",
                    facts.wal_end.text(), last_read.offset.text())};
  }
  // The slot is often behind what was read, and asking takes time. A restore need not restart the
  // server, if the snapshot has its memory, but it does break the connections.
  const bool has_restarted = record->started_at != facts.started_at;
  Reread found = ask_slot(*memory.released, slot, record->restarts, source, stop);
  if (!found.contradiction && !found.obstacle && (has_restarted || !memory.has_kept_contact) &&
      last_read != memory.released) {
    found = ask_slot(last_read, slot, record->restarts, source, stop);
    if (found.contradiction && !has_restarted) {
      Connection sql{source.endpoint, Connection::Mode::Sql, stop};
      if (may_differ_by_session(sql))
        return suspect_restore("the slot has changed: " + *found.contradiction, kSessionsMayDiffer);
    }
  }
  if (found.contradiction) return {"the server was restored: " + *found.contradiction};
  if (!found.obstacle || !has_restarted) return {};
  return suspect_restore(
      fmt::format("the server has restarted with slot {} at {}, behind the {} that was read",
                  source.slot, slot.text(), last_read.offset.text()),
      *found.obstacle);
}

Restore find_restore_before(Lsn commit, const SourceConfig& source, const StreamFacts& facts,
                            const std::stop_token& stop) {
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  if (database_id(sql).started_at != facts.started_at)
    throw RetryError{"the source has restarted, or become another server"};
  const Reread found = ask_copy_of_slot(commit, source, sql);
  if (found.contradiction) return {"the server was restored: " + *found.contradiction};
  if (!found.obstacle) return {};
  return suspect_restore(
      fmt::format("the stream has nothing of the commit at {}, which a sink holds", commit.text()),
      *found.obstacle);
}

}  // namespace tidemark::postgres
