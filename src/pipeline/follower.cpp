#include "pipeline/follower.h"

#include "os/log.h"
#include "pipeline/backfill/backfiller.h"
#include "sources/postgres/server.h"
#include "sources/postgres/slot.h"

namespace tidemark {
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

Follower::Follower(Setup setup, Streamer::Surroundings surroundings)
    : setup_{std::move(setup)}, in_{surroundings}, source_{in_.config.source} {
  setup_.options.record = [this, record = std::move(setup_.options.record)](Lsn position) {
    record(position);
    setup_.options.offered = std::max(setup_.options.offered, position);
  };
  setup_.options.most_unfinished = source_.catch_up_window / kSmallestShare;
  setup_.options.last_commit_end = &last_commit_end_;
}

StreamEnd Follower::run(postgres::Connection replication) {
  started_at_ = postgres::database_id(replication).started_at;
  const CrashPoint& crash_point = setup_.options.crash_point;
  for (StreamEnd end = stream(std::move(replication));;
       end = stream(setup_.connect(setup_.options.stop))) {
    if (end != StreamEnd::Switching) return end;
    crash_point.pass(CrashPoint::Step::EnteringCatchUp, 1);
    if (const auto other_end = catch_up()) return *other_end;
    crash_point.pass(CrashPoint::Step::LeavingCatchUp, 1);
  }
}

StreamEnd Follower::stream(postgres::Connection replication) {
  postgres::ReplicationStream stream{std::move(replication), setup_.stream};
  control_.reset();
  Streamer::Options options = setup_.options;
  if (source_.catch_up)
    options.should_switch = [this](const Streamer::Pulse& pulse) { return should_catch_up(pulse); };
  Streamer streamer{stream, std::move(options), in_};
  setup_.monitor.start_streaming(started_at_);
  watched_since_ = Clock::now();
  in_.fanout.take_busy_time();
  return streamer.run();
}

// The sinks rest while a window is built, so it pays only if they would rest half the time anyway.
bool Follower::should_catch_up(const Streamer::Pulse& pulse) {
  sinks_were_full_ = sinks_were_full_ || pulse.sinks_are_full;
  const Duration watched = pulse.now - watched_since_;
  if (watched < kWatchTime || !in_.fanout.idle()) return false;
  watched_since_ = pulse.now;
  const bool sinks_are_busy = in_.fanout.take_busy_time() > watched / 2;
  if (std::exchange(sinks_were_full_, false) || sinks_are_busy || pulse.now < setup_.catch_up_after)
    return false;
  const auto wal = setup_.monitor.with_status([](const Status& status) { return status.wal; });
  return wal && window_end(*wal, pulse.received) && !would_decode_too_much_again(*wal) &&
         take_control();
}

std::optional<Lsn> Follower::window_end(const postgres::WalReading& wal, Lsn start) const {
  const bool stops = setup_.options.until && (in_.backfiller == nullptr || !in_.backfiller->busy());
  const Lsn head =
      std::min(wal.flushed, stops ? setup_.options.until.value_or(wal.flushed) : wal.flushed);
  if (head.offset() < start.offset() + (source_.catch_up_window / kSmallestShare))
    return std::nullopt;
  return std::min(head, Lsn{start.offset() + source_.catch_up_window});
}

// Every window is decoded from restart_lsn, which a long transaction holds back.
bool Follower::would_decode_too_much_again(const postgres::WalReading& wal) const {
  return !wal.slot || wal.slot->confirmed.offset() >
                          wal.flushed.offset() - wal.slot->retained + source_.catch_up_window;
}

postgres::Connection Follower::connect_for_windows() {
  postgres::Connection sql{source_.endpoint};
  if (postgres::database_id(sql).started_at != started_at_)
    throw RetryError{"the connections to the source reached different servers"};
  const std::uint64_t most_temporary = kTemporaryFileWindows * source_.catch_up_window;
  if (const auto obstacle = postgres::prepare_for_windows(sql, most_temporary))
    throw RetryError{*obstacle};
  return sql;
}

bool Follower::take_control() try {
  auto sql = std::make_unique<postgres::Connection>(connect_for_windows());
  if (!postgres::reserve_slot(*sql, source_.slot)) return false;
  control_ = std::move(sql);
  return true;
} catch (const RetryError& error) {
  rest_from_catching_up(error.what());
  return false;
} catch (const postgres::SqlError& error) {
  rest_from_catching_up(error.message());
  return false;
}

std::optional<StreamEnd> Follower::catch_up() {
  postgres::Connection& sql = *control_;
  // Unless it ends well.
  setup_.catch_up_after = Clock::now() + kRestFromCatchingUp;
  postgres::wait_for_walsender_to_leave(sql, source_.slot);
  while (!setup_.options.stop.stop_requested()) {
    const postgres::WalReading wal = postgres::read_wal(sql, source_.slot);
    const Lsn start = wal.slot ? wal.slot->confirmed : Lsn{};
    const std::optional<Lsn> end = window_end(wal, start);
    if (!end || would_decode_too_much_again(wal)) break;
    // The record that the window ends in must be flushed whole.
    if (wal.may_stall_before(*end)) postgres::nudge_wal(sql);
    log::info("catching up from {} to {}, {} behind", start.text(), end->text(),
              size_text(wal.flushed.offset() - start.offset()));

    const WindowResult window = deliver_window(start, *end);
    // At the server's own setting, that transaction may not be streamed at all.
    const bool tries_again =
        window.end == StreamEnd::NeedsStreamingOff && std::exchange(wants_small_pieces_, false);
    if (window.end != StreamEnd::Switching && !tries_again) {
      setup_.catch_up_after = {};
      return window.end;
    }
    postgres::wait_for_walsender_to_leave(sql, source_.slot);
    if (window.confirmed > start)
      postgres::advance_restart_lsn(sql, source_.slot, window.confirmed);
    if (tries_again || (window.confirmed >= *end && !window.sinks_are_slower)) continue;
    rest_from_catching_up(window.sinks_are_slower ? "the sinks set the pace"
                                                  : "a window could not be finished");
    return std::nullopt;
  }
  setup_.catch_up_after = {};
  return std::nullopt;
}

Follower::WindowResult Follower::deliver_window(Lsn start, Lsn end) {
  // A stop must not cut short the confirmation of what was delivered.
  const auto open_replication = [this] { return setup_.connect({}); };
  postgres::Connection reader = connect_for_windows();
  if (wants_small_pieces_) postgres::decode_in_small_pieces(reader);
  postgres::SlotWindow window{
      {std::move(reader), *control_, open_replication}, setup_.stream, start, end};
  Streamer::Options options = setup_.options;
  options.is_window = true;
  options.record = [&](Lsn position) {
    require_unmoved(start);
    setup_.options.record(position);
    setup_.options.crash_point.pass(CrashPoint::Step::BeforeAdvance, 1);
  };
  in_.fanout.take_busy_time();
  const StreamEnd outcome = Streamer{window, std::move(options), in_}.run();
  const Duration busy = in_.fanout.take_busy_time();
  return {outcome, window.confirmed(), busy > std::max<Duration>(2 * window.time_to_build(), 1s)};
}

void Follower::require_unmoved(Lsn start) const {
  const auto slot = postgres::find_slot(*control_, source_.slot);
  if (!slot || slot->invalidated || slot->confirmed != start)
    throw GapError{
        fmt::format("someone else moved, dropped or invalidated slot {}, which stood at {}",
                    source_.slot, start.text())};
}

void Follower::rest_from_catching_up(std::string_view why) {
  log::info("leaving the backlog to the walsender, because {}", why);
  setup_.catch_up_after = Clock::now() + kRestFromCatchingUp;
}

}  // namespace tidemark
