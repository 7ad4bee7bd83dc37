#include "sources/postgres/stream/catch_up.h"

#include "os/log.h"
#include "sources/postgres/stream/slot_reader.h"
#include "sources/postgres/wal_reading.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

// Long enough to show whether the sinks or the walsender set the pace.
constexpr Duration kWatchTime = 100ms;
constexpr Duration kRestFromCatchingUp = 10min;
// In parts of a window: the least backlog worth a switch, and the most of an unfinished transaction
// that is worth reading again.
constexpr std::uint64_t kSmallestShare = 16;
constexpr std::uint64_t kTemporaryFileWindows = 4;

}  // namespace

bool CatchUp::may_read_again(std::uint64_t unfinished) const {
  return unfinished <= source_.catch_up_window / kSmallestShare;
}

bool CatchUp::is_due(const ChangeReader::Conditions& conditions, Instant now) const {
  return !watched_since_ || (now - *watched_since_ >= kWatchTime && conditions.lanes_are_idle);
}

// The sinks rest while a window is built, so it pays only if they would rest half the time anyway.
bool CatchUp::take_control_if_worthwhile(Lsn received, const ChangeReader::Conditions& conditions,
                                         Instant now) {
  if (!watched_since_) {
    watched_since_ = now;
    busy_before_ = conditions.busy_time;
  }
  if (!is_due(conditions, now)) return false;
  const Duration watched = now - *watched_since_;
  watched_since_.reset();
  const bool sinks_are_busy = conditions.busy_time - busy_before_ > watched / 2;
  if (std::exchange(had_no_room_, false) || sinks_are_busy || now < not_before_) return false;
  const auto& wal = conditions.health;
  return wal && window_end(*wal, received, conditions.until) &&
         !would_decode_too_much_again(*wal) && take_control();
}

std::optional<Lsn> CatchUp::window_end(const SourceHealth& wal, Lsn start,
                                       std::optional<Lsn> until) const {
  const Lsn head = std::min(wal.flushed, until.value_or(wal.flushed));
  if (head.offset() < start.offset() + (source_.catch_up_window / kSmallestShare))
    return std::nullopt;
  return std::min(head, Lsn{start.offset() + source_.catch_up_window});
}

// Every window is decoded from restart_lsn, which a long transaction holds back.
bool CatchUp::would_decode_too_much_again(const SourceHealth& wal) const {
  return !wal.retention || wal.retention->confirmed.offset() > wal.flushed.offset() -
                                                                   wal.retention->bytes +
                                                                   source_.catch_up_window;
}

Connection CatchUp::connect() const {
  Connection sql{source_.endpoint};
  if (database_id(sql).started_at != survey_.id.started_at)
    throw RetryError{"the connections to the source reached different servers"};
  if (const auto obstacle =
          prepare_for_windows(sql, kTemporaryFileWindows * source_.catch_up_window))
    throw RetryError{*obstacle};
  return sql;
}

bool CatchUp::take_control() try {
  auto sql = std::make_unique<Connection>(connect());
  if (!reserve_slot(*sql, source_.slot)) return false;
  control_ = std::move(sql);
  return true;
} catch (const RetryError& error) {
  rest(error.what());
  return false;
} catch (const SqlError& error) {
  rest(error.message());
  return false;
}

std::unique_ptr<SlotWindow> CatchUp::next_window(const ChangeStream::Options& options,
                                                 const ChangeReader::Conditions& conditions) {
  wait_for_walsender_to_leave(*control_, source_.slot);
  const SourceHealth wal = read_wal(*control_, source_.slot);
  start_ = wal.retention ? wal.retention->confirmed : Lsn{};
  const std::optional<Lsn> end = window_end(wal, start_, conditions.until);
  if (!end || would_decode_too_much_again(wal)) return nullptr;
  end_ = *end;
  // Unless it ends well.
  not_before_ = Clock::now() + kRestFromCatchingUp;
  // The record that the window ends in must be flushed whole.
  if (wal.may_stall_before(end_)) nudge_wal(*control_);
  log::info("catching up from {} to {}, {} behind", start_.text(), end_.text(),
            size_text(wal.flushed.offset() - start_.offset()));
  Connection reader = connect();
  wants_small_pieces_ = wants_small_pieces_ && options.streaming;
  if (wants_small_pieces_) decode_in_small_pieces(reader);
  busy_before_ = conditions.busy_time;
  // A stop must not cut short the confirmation of what was delivered.
  const auto open_replication = [this] { return connect_for_stream(survey_, {}); };
  return std::make_unique<SlotWindow>(
      SlotWindow::Connections{std::move(reader), *control_, open_replication}, options, start_,
      end_);
}

bool CatchUp::end_window(Lsn confirmed, Duration time_to_build,
                         const ChangeReader::Conditions& conditions, bool rereads) {
  wait_for_walsender_to_leave(*control_, source_.slot);
  if (confirmed > start_) advance_restart_lsn(*control_, source_.slot, confirmed);
  const bool sinks_are_slower =
      conditions.busy_time - busy_before_ > std::max<Duration>(2 * time_to_build, 1s);
  if (rereads || (confirmed >= end_ && !sinks_are_slower)) {
    not_before_ = {};
    return true;
  }
  rest(sinks_are_slower ? "the sinks set the pace" : "a window could not be finished");
  return false;
}

void CatchUp::rest(std::string_view why) {
  log::info("leaving the backlog to the walsender, because {}", why);
  not_before_ = Clock::now() + kRestFromCatchingUp;
}

}  // namespace tidemark::postgres
