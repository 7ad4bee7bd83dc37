#include "sources/postgres/restores.h"

#include <fmt/core.h>

#include "core/units.h"
#include "os/log.h"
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
  return fmt::format("it lacks the commit at {}, which the sinks have", ours->at.text());
}

// A restore takes a restart, so a server that has been up since before our last commit had none.
bool may_have_restarted(const Evidence& evidence, const SourceConfig& source,
                        const std::stop_token& stop) {
  if (!evidence.commit) return true;
  Connection sql{source.endpoint, Connection::Mode::Sql, stop};
  const Result start =
      sql.query("SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::int8");
  return Timestamp{Timestamp::duration{start.front().number<std::int64_t>(0)}} >=
         evidence.commit->time;
}

}  // namespace

Restore find_restore(const SourceConfig& source, const StreamFacts& facts,
                     const SourceMemory& memory, const std::stop_token& stop) {
  const auto record = StreamRecord::of(memory);
  const auto evidence = Bookmark::of(memory.released.value_or(Checkpoint{})).evidence;
  if (!record || record->server != facts.server || !evidence || !facts.slot || facts.slot->holder)
    return {};
  const Lsn slot = facts.slot->confirmed;
  const Lsn end = evidence->quiet_until;
  if (slot >= end) return {};
  std::string obstacle = "too much WAL lies between";
  try {
    if (end.offset() - slot.offset() <= kMostWalToReread) {
      const auto found = contradiction(*evidence, slot, last_commit_below(end, source, stop));
      return found ? Restore{.proof = "the server was restored: " + *found} : Restore{};
    }
  } catch (const SqlError& error) {
    obstacle = error.message();
  }
  if (!may_have_restarted(*evidence, source, stop)) return {};
  log::warning(
      "slot {} has gone back from {} to {}, as after a crash or a restore, and the two cannot be "
      "told apart: {}. If the server was restored, run `tidemark backfill`",
      source.slot, end.text(), slot.text(), obstacle);
  return {.is_suspected = true};
}

}  // namespace tidemark::postgres
