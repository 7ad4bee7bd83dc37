#include "sources/postgres/stream/source_watch.h"

#include <utility>

#include "os/log.h"
#include "sources/postgres/catalog/publication.h"
#include "sources/postgres/server.h"

namespace tidemark::postgres {

SourceWatch::SourceWatch(Subject subject, const Wakeup& wakeup)
    : subject_{std::move(subject)}, wakeup_{wakeup}, thread_{[this](const std::stop_token& stop) {
        try {
          run(stop);
        } catch (...) {
          failure_ = std::current_exception();
          has_failed_ = true;
          wakeup_.notify();
        }
      }} {}

void SourceWatch::rethrow() const {
  if (has_failed_) std::rethrow_exception(failure_);
}

bool SourceWatch::publication_changed(Connection& sql) const {
  return publication_fingerprint(sql, subject_.publication) != subject_.fingerprint;
}

void SourceWatch::run(const std::stop_token& stop) {
  BriefConnection sql{subject_.endpoint, stop};
  bool failing = false;
  // A healthy stream is worth more than a missed poll, so failures to ask are only logged.
  const auto miss = [&](const std::exception& error) {
    sql.close();
    log::write(std::exchange(failing, true) ? log::Level::Debug : log::Level::Info,
               fmt::format("cannot poll the source's catalog: {}", error.what()));
  };
  std::optional<std::string> reason;
  while (!reason && sleep_unless_stopped(std::chrono::seconds{1}, stop)) {
    try {
      sql.close_if_old(Clock::now());
      poll(sql.get());
      failing = false;
    } catch (const NotAcceptingConnections&) {
      // It will not finish until we have confirmed all of its WAL, or left.
      reason = "PostgreSQL is shutting down";
    } catch (const LoginRefused& error) {
      miss(error);
    } catch (const PassingRefusal& refusal) {
      // Until we leave, the application's commits wait for us.
      reason = refusal.what();
    } catch (const RetryError& error) {
      miss(error);
    } catch (const SqlError& error) {
      miss(error);
    }
  }
  if (reason) throw RetryError{*reason};
}

// A change counts once it is seen twice in a row, so that a migration of several quick transactions
// is seen whole.
void SourceWatch::look_at_tables(Connection& sql) {
  const Instant before = Clock::now();
  if (!subject_.tables_changed || !prompted_looks_.is_due(before)) return;
  const Result signs = sql.query(
      "SELECT sum(pg_stat_get_tuples_inserted(c) + pg_stat_get_tuples_updated(c) +"
      "           pg_stat_get_tuples_deleted(c)), pg_snapshot_xmin(pg_current_snapshot())::xid"
      "  FROM unnest('{pg_class, pg_attribute, pg_enum, pg_index, pg_proc, pg_rewrite}'"
      "                ::regclass[]) AS c");
  const std::string writes = signs.front().text(0);
  const bool is_prompted = std::exchange(catalog_writes_, writes) != writes;
  if (!is_prompted && !tables_changed_last_time_ && !routine_looks_.is_due(before)) return;
  const bool changed = subject_.tables_changed(sql);
  prompted_looks_.ran(before, Clock::now());
  routine_looks_.ran(before, Clock::now());
  if (!changed) *subject_.horizon = signs.front().number<Xid>(1);
  if (!std::exchange(tables_changed_last_time_, changed) || !changed) return;
  tables_changed_ = true;
  wakeup_.notify();
}

void SourceWatch::poll(Connection& sql) {
  refuse_to_be_synchronous_standby(sql);
  if (publication_changed(sql)) {
    publication_changed_ = true;
    wakeup_.notify();
  }
  look_at_tables(sql);
}

}  // namespace tidemark::postgres
