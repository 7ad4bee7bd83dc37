#include "sources/mysql/position/history.h"

#include <fmt/core.h>

#include <utility>

#include "os/log.h"
#include "sources/mysql/binlog/dump.h"
#include "sources/mysql/binlog/gtid_events.h"

namespace tidemark::mysql {

namespace {

bool is_same_transaction(const Evidence& then, const Evidence& now) {
  return now.gtid == then.gtid && now.time == then.time &&
         (now.server != then.server || now.position == then.position);
}

}  // namespace

std::optional<std::string> History::refusal_after(const GtidSet& set) try {
  Dump{source_, server_, set, Dump::End::WithTheLog, stop_}.next();
  return std::nullopt;
} catch (const LogUnavailable& error) {
  return error.what();
} catch (const GapError& error) {
  return std::string{error.explanation()};
}

void History::scan(GtidSet from, const LogPlace& began_at,
                   const std::function<bool(const Group&, const GtidSet&)>& on_group) {
  Dump dump{source_, server_, from, Dump::End::WithTheLog, stop_};
  GroupGatherer groups{{.charsets = charsets_,
                        .is_mariadb = sql_.is_mariadb(),
                        .folds_table_names = server_.folds_table_names(),
                        .began_at = began_at}};
  while (const auto event = dump.next()) {
    const Group* const group = groups.take(*event);
    if (group == nullptr) continue;
    from.add(group->gtid);
    if (!on_group(*group, from)) return;
  }
}

// A dump begins at the last file that it may, and so passes over any before it that hold only
// transactions without GTIDs. This one begins earlier.
History::Trace History::trace_of(const Gtid& gtid, const GtidSet& among) {
  Trace trace;
  try {
    Dump dump{source_, server_, among.before(gtid), Dump::End::WithTheLog, stop_};
    std::string file;
    while (const auto bytes = dump.next()) {
      const BinlogEvent event{*bytes};
      if (event.type == EventType::Rotate) file = rotated_to(event);
      if (!is_gtid_event(event)) continue;
      Gtid next;
      const Timestamp time = read_gtid_event(event, next).time;
      if (next.series == gtid.series && next.number == gtid.number)
        trace.evidence = {next, time, server_.identity(), file, event.position()};
      if (!among.contains(next) && (trace.evidence || next.series == gtid.series)) break;
    }
  } catch (const LogUnavailable& error) {
    log::debug("the binlog no longer has {}: {}", gtid.text(), error.what());
  } catch (const GapError& error) {
    if (trace.evidence) trace.hole = error.explanation();
  }
  return trace;
}

History::Continuity History::judge(const SourceRecord& record, const Bookmark& bookmark,
                                   const SourceMemory& memory) {
  const GtidSet logged = begun_transactions(sql_);
  if (!logged.contains(bookmark.passed) || logged.boundary() < memory.furthest_seen) {
    const std::string lack = fmt::format(
        R"(lacks transactions that the sinks have seen: it has "{}", and the checkpoint is "{}")",
        logged.text(), bookmark.passed.text());
    if (server_.is_replica(sql_))
      throw RetryError{
          fmt::format("waiting for the source, a replica that {}. If it has been promoted: {}",
                      lack, server_.promotion())};
    return {"the source was reset, restored or promoted, and " + lack};
  }
  if (!bookmark.resumes_after.contains(purged_transactions(sql_)))
    return {fmt::format("the source has purged binlogs that hold changes after \"{}\"",
                        bookmark.resumes_after.text())};
  const Trace trace =
      bookmark.evidence ? trace_of(bookmark.evidence->gtid, bookmark.passed) : Trace{};
  // A server that has sent what lies before the checkpoint would send what follows.
  const bool is_sure = trace.evidence && bookmark.resumes_after.contains(bookmark.passed);
  if (const auto refusal = is_sure ? std::nullopt : refusal_after(bookmark.resumes_after))
    return {"the source cannot send its binlog from the checkpoint on: " + *refusal};
  if (trace.hole) return {trace.hole};
  if (bookmark.evidence && trace.evidence &&
      !is_same_transaction(*bookmark.evidence, *trace.evidence))
    return {fmt::format(
        "the source was reset or restored: its transaction {} is not the one that was read",
        bookmark.evidence->gtid.text())};
  if (record.server == server_.identity()) return {std::nullopt, logged.last_offset()};
  const Lsn shared = shared_with_predecessor(bookmark, memory.notes);
  if (shared.next() >= memory.furthest_seen) return {std::nullopt, shared};
  return {
      fmt::format("the source is another server, whose binlog parts from the old one's after {}, "
                  "and the sinks have seen more",
                  shared.text())};
}

// Offsets count transactions, so beyond the checkpoint they are sure to mean the same only for as
// long as both servers have logged nothing but one writer's.
Lsn History::shared_with_predecessor(const Bookmark& bookmark, const Notes& notes) {
  std::set<std::string> writers = load_writers(notes);
  if (writers.empty() && bookmark.evidence) writers.insert(bookmark.evidence->gtid.writer());
  Lsn shared = bookmark.passed.last_offset();
  if (writers.size() != 1) return shared;
  std::uint64_t last_number = 0;
  scan(bookmark.passed, server_.log_end(sql_), [&](const Group& group, const GtidSet& passed) {
    if (!writers.contains(group.gtid.writer()) ||
        std::exchange(last_number, group.gtid.number) > group.gtid.number)
      return false;
    shared = passed.last_offset();
    return true;
  });
  return shared;
}

}  // namespace tidemark::mysql
