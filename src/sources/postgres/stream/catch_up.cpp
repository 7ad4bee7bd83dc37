#include "sources/postgres/stream/catch_up.h"

#include "os/log.h"
#include "sources/postgres/stream/slot_reader.h"
#include "sources/postgres/stream/window_sessions.h"
#include "sources/postgres/wal_reading.h"
#include "sources/wal_budget.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

// How long the sinks are watched, to tell whether they or the walsender set the pace. A wrong guess
// costs little, since the first window is short and tells again.
constexpr Duration kWatchTime = 20ms;
constexpr Duration kRestFromCatchingUp = 10min;
// The monitor's last reading may still show a backlog where a fresh one has just shown none.
constexpr Duration kTimeForFreshHealth = 2s;
constexpr Duration kLookAheadInterval = 5ms;
// Changes can be larger than their WAL, in which long values are compressed.
constexpr std::uint64_t kTemporaryBytesPerWalByte = 4;
// In units of catch_up_window. The WAL budget cannot be the only bound on a temporary file, which
// may be on another disk.
constexpr std::uint64_t kLargestTemporaryFile = 8;

WindowSpan backlog_of(const SourceHealth& wal, Lsn start, std::optional<Lsn> until) {
  return {start, std::max(start, std::min(wal.flushed, until.value_or(wal.flushed)))};
}

}  // namespace

CatchUp::CatchUp(const PostgresSurvey& survey, Instant& not_before, CrashPoint crash_point)
    : survey_{survey},
      source_{survey.config().source},
      not_before_{not_before},
      crash_point_{std::move(crash_point)},
      queue_{std::bind_front(&CatchUp::open, this)} {}

bool CatchUp::may_read_again(std::uint64_t unfinished) const {
  return unfinished <= WindowQueue::smallest_backlog(source_.catch_up_window);
}

bool CatchUp::is_due(const ChangeReader::Conditions& conditions, Instant now) const {
  return !watched_since_ || (now - *watched_since_ >= kWatchTime && conditions.lanes_are_idle);
}

// Windows cost the server temporary files, and pay only if the sinks rest half the time without.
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
  return wal &&
         backlog_of(*wal, received, conditions.until).size() >=
             WindowQueue::smallest_backlog(source_.catch_up_window) &&
         !would_decode_too_much_again(*wal) && take_control();
}

// Every window is decoded from restart_lsn, which a long transaction holds back.
bool CatchUp::would_decode_too_much_again(const SourceHealth& wal) const {
  return !wal.retention || wal.retention->confirmed.offset() > wal.flushed.offset() -
                                                                   wal.retention->bytes +
                                                                   source_.catch_up_window;
}

std::uint64_t CatchUp::usual_temp_file_limit() const {
  return kTemporaryBytesPerWalByte * source_.catch_up_window;
}

Connection CatchUp::connect() const {
  Connection sql{source_.endpoint};
  if (database_id(sql).started_at != survey_.id.started_at)
    throw RetryError{"the connections to the source reached different servers"};
  return sql;
}

bool CatchUp::take_control() try {
  auto sql = std::make_unique<Connection>(connect());
  prepare_for_windows(*sql, usual_temp_file_limit());
  if (!reserve_slot(*sql, source_.slot)) return false;
  control_ = std::move(sql);
  advanced_to_ = {};
  queue_ = WindowQueue{std::bind_front(&CatchUp::open, this)};
  return true;
} catch (const RetryError& error) {
  rest(error.what());
  return false;
} catch (const SqlError& error) {
  rest(error.message());
  return false;
}

void CatchUp::give_up_control() {
  queue_.drop_ahead();
  control_.reset();
}

std::unique_ptr<Window> CatchUp::next_window(Lsn confirmed, const ChangeStream::Options& options,
                                             const ChangeReader::Conditions& conditions) {
  wait_for_walsender_to_leave(*control_, source_.slot);
  const SourceHealth wal = read_wal(*control_, source_.slot);
  const WindowSpan backlog = backlog_of(wal, confirmed, conditions.until);
  if (would_decode_too_much_again(wal)) queue_.stop_building_ahead();
  std::unique_ptr<Window> window = queue_.take_ahead(backlog.start);
  if (!window && !would_decode_too_much_again(wal)) {
    options_ = options;
    // The record that the last window ends in must be flushed whole.
    if (wal.may_stall_before(backlog.end)) nudge_wal(*control_);
    window = queue_.start(backlog, bounds_for(wal));
  }
  if (!window) {
    not_before_ = Clock::now() + kTimeForFreshHealth;
    if (queue_.was_in_vain()) rest("a transaction is too large for a window");
    return nullptr;
  }
  // If the window fails, the next reader goes without windows for a while.
  not_before_ = Clock::now() + kRestFromCatchingUp;
  log::info("catching up from {} to {}, {} behind", backlog.start.text(), window->span().end.text(),
            size_text(wal.flushed.offset() - backlog.start.offset()));
  busy_before_ = conditions.busy_time;
  return window;
}

// Without streaming, each window would have the server write a large transaction to its own disk,
// and none would show that it was in vain.
WindowQueue::Bounds CatchUp::bounds_for(const SourceHealth& wal) {
  const std::uint64_t retained = wal.retention ? wal.retention->bytes : 0;
  const std::uint64_t budget = wal_budget_of(source_, wal).value_or(0);
  room_in_budget_ = std::max(budget, retained) - retained;
  return {.window = source_.catch_up_window,
          .workers = options_.streaming
                         ? spare_workers(*control_, source_.slot, source_.catch_up_workers)
                         : 1,
          .longest_window = room_in_budget_};
}

std::unique_ptr<Window> CatchUp::open(const WindowSpan& span, WindowQueue::Origin origin) try {
  Connection reader = connect();
  const bool is_long = span.size() > 2 * source_.catch_up_window;
  const std::uint64_t most =
      is_long ? std::min(room_in_budget_, kLargestTemporaryFile * source_.catch_up_window)
              : std::clamp(kTemporaryBytesPerWalByte * span.size(), source_.catch_up_window,
                           usual_temp_file_limit());
  if (prepare_for_windows(reader, most) < span.size() && is_long) return nullptr;
  wants_small_pieces_ = wants_small_pieces_ && options_.streaming;
  if (wants_small_pieces_) decode_in_small_pieces(reader);
  std::optional<std::string> copy;
  if (origin == WindowQueue::Origin::CopyOfSlot) {
    copy = copy_slot(reader, source_.slot, last_copy_);
    if (!copy) return nullptr;
    last_copy_ = *copy;
  }
  // A stop must not cut short the confirmation of what was delivered.
  const auto open_replication = [this] { return connect_for_stream(survey_, {}); };
  auto window = std::make_unique<SlotWindow>(
      SlotWindow::Connections{std::move(reader), *control_, open_replication}, options_, span,
      copy);
  if (copy) crash_point_.pass(CrashPoint::Step::BuildingAhead, 1);
  return window;
} catch (const RetryError& error) {
  // A server that is short of connections can still build one window at a time.
  if (origin == WindowQueue::Origin::Slot) throw;
  log::debug("no window is built ahead: {}", error.what());
  return nullptr;
}

void CatchUp::build_ahead(Window& current, Instant now) {
  if (now < next_look_ahead_) return;
  next_look_ahead_ = now + kLookAheadInterval;
  queue_.build_ahead(current);
}

bool CatchUp::end_window(const SlotWindow& window, Outcome outcome, Lsn confirmed,
                         const ChangeReader::Conditions& conditions) {
  const WindowSpan& span = window.span();
  const bool sinks_are_slower =
      conditions.busy_time - busy_before_ > std::max<Duration>(2 * window.time_to_build(), 1s);
  queue_.finish(span, outcome == Outcome::InVain);
  const bool goes_on = outcome != Outcome::Ended || (confirmed >= span.end && !sinks_are_slower);
  if (!goes_on || outcome == Outcome::ToBeReread) queue_.drop_ahead();
  if (advanced_to_ == Lsn{}) advanced_to_ = span.start;
  if (goes_on) not_before_ = {};
  if (!goes_on)
    rest(sinks_are_slower ? "the sinks set the pace" : "a window could not be finished");
  return goes_on;
}

// Advancing reads the WAL again, so it waits until there is much to free. A run that ends here
// leaves up to a window of it to the next, as the walsender leaves its last seconds.
void CatchUp::free_wal(Lsn confirmed, const ChangeReader::Conditions& conditions) {
  const bool run_ends = conditions.until && confirmed >= *conditions.until;
  const std::uint64_t much = source_.catch_up_window / (run_ends ? 1 : 4);
  if (confirmed.offset() < advanced_to_.offset() + much) return;
  wait_for_walsender_to_leave(*control_, source_.slot);
  advance_restart_lsn(*control_, source_.slot, confirmed);
  advanced_to_ = confirmed;
}

void CatchUp::rest(std::string_view why) {
  log::info("leaving the backlog to the walsender, because {}", why);
  not_before_ = Clock::now() + kRestFromCatchingUp;
}

}  // namespace tidemark::postgres
