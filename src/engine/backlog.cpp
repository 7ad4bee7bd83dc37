#include "engine/backlog.h"

#include <ranges>
#include <utility>

#include "os/log.h"
#include "sources/registry.h"
#include "sources/wal_budget.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Role = LaneStanding::Role;

constexpr Duration kStalledAfter = 5s;
constexpr Duration kFullForAtLeast = 10s;
constexpr Duration kFirstHoldBack = 1s;
constexpr unsigned kMostHoldBackDoublings = 6;
constexpr auto kRemovedLogKeptFor = 7 * 24h;

bool may_rely_on_journal(const Config& config) { return !config.state_table; }

}  // namespace

bool Backlog::is_troubled(const LaneStanding& lane, Instant now) const {
  const auto hoard = lane.durable ? hoards_.find(lane.durable->boundary) : hoards_.end();
  return !lane.is_reading || lane.has_failed ||
         now - lane.waiting_since.value_or(now) > kStalledAfter ||
         (hoard != hoards_.end() && now - hoard->second > kStalledAfter);
}

// A lane in trouble may need again all that it has only accepted, which a full journal cannot keep.
bool Backlog::has_taken(const LaneStanding& lane, const JournalEntry& entry, Instant now) const {
  return !lane.durable || lane.durable->after >= entry.through.after ||
         ((is_full() || !is_troubled(lane, now)) && lane.accepted.after >= entry.through.after);
}

// A sink that goes on accepting seems to move, though it may never make anything durable.
void Backlog::note_hoards(const Moment& moment) {
  const std::map<Lsn, Instant> before = std::exchange(hoards_, {});
  if (!is_over_budget_ || !moment.health) return;
  const std::uint64_t much = wal_budget_of(moment.config.source, *moment.health).value_or(0) / 2;
  for (const auto& [name, lane] : moment.lanes) {
    if (!lane.durable) continue;
    const Lsn durable = lane.durable->boundary;
    if (log_bytes_between(moment.config.source, durable, lane.accepted.boundary)
            .value_or(UINT64_MAX) > much)
      hoards_[durable] = before.contains(durable) ? before.at(durable) : moment.now;
  }
}

// A lane whose changes are gone is still owed those that the source has.
Cursor Backlog::need_of(const LaneStanding& lane) const {
  const Cursor floor = Cursor::at(ledger_->floor());
  const Cursor durable = lane.durable.value_or(floor);
  const auto run = journal_->segments().run();
  const bool is_on_disk =
      run && run->from.after <= durable.after && run->through.after >= floor.after;
  return is_on_disk || durable.after >= floor.after ? durable : floor;
}

std::optional<Cursor> Backlog::least_need(const Standings& lanes, bool only_reading) const {
  std::optional<Cursor> least;
  for (const auto& [name, lane] : lanes) {
    if (lane.durable && (lane.is_reading || !only_reading))
      least = std::min(least.value_or(need_of(lane)), need_of(lane));
  }
  return least;
}

// A lane that is merely slow will pass a hole by itself. One in trouble will need it filled, and
// that is cheapest now, while the source has least to read again.
bool Backlog::needs_rewind(const Moment& moment) const {
  return std::ranges::any_of(moment.lanes | std::views::values, [&](const LaneStanding& lane) {
    if (!lane.durable) return false;
    // One that keeps failing would have the source read again at each try.
    if (lane.is_stranded && lane.has_failed && is_full() &&
        moment.now < rewound_at_ + kStalledAfter)
      return false;
    if (lane.is_stranded) return lane.accepted.after >= Cursor::at(ledger_->floor()).after;
    // The source is released only past transactions that the journal has whole.
    const Cursor need = need_of(lane);
    const Cursor from = need.boundary >= ledger_->floor() ? Cursor::at(need.boundary) : need;
    return !is_full() && is_troubled(lane, moment.now) && !journal_->holds_after(from.after);
  });
}

Cursor Backlog::rewind_if_needed(const Moment& moment) {
  const std::optional<Cursor> end = journal_->end();
  if (end && !needs_rewind(moment)) return *end;
  Segments& segments = journal_->segments();
  const Cursor floor = Cursor::at(ledger_->floor());
  const auto is_stranded = [](const LaneStanding& lane) { return lane.is_stranded; };
  if (std::ranges::any_of(moment.lanes | std::views::values, is_stranded)) segments.cut_at_damage();

  // A transaction is read again whole, so that the journal can hold it for a lane that crashes.
  Cursor start =
      Cursor::at(least_need(moment.lanes, is_full()).value_or(end.value_or(floor)).boundary);
  if (const auto run = segments.run(); run && run->through.after >= floor.after) {
    const bool keeps_history = moment.config.journal.retention && !is_full();
    if (run->from.after > std::max(start, floor).after && !is_full()) {
      segments.clear();
    } else if (run->from.after <= start.after &&
               (start.after <= run->through.after || keeps_history)) {
      start = run->through;
    }
  }
  start = std::max(start, floor);
  if (end)
    log::info("reading the source again from {}, for a sink that is behind", start.boundary.text());
  journal_->restart_at(start);
  if (end) rewound_at_ = moment.now;
  for (const auto& lane : moment.lanes)
    ledger_->update(lane.first, [](LaneStanding& standing) { standing.is_stranded = false; });
  return start;
}

bool Backlog::tend(const Moment& moment) {
  weigh(moment);
  let_go(moment);
  forget(moment);
  return make_room(moment);
}

// The source needs a moment to give its log up, so the journal steps in a little before the budget.
void Backlog::weigh(const Moment& moment) {
  const Config& config = moment.config;
  const auto& health = moment.health;
  const std::uint64_t budget = health ? wal_budget_of(config.source, *health).value_or(0) : 0;
  // A log that expires by itself has no budget, once the lanes have had time to open.
  is_over_budget_ =
      config.source.on_wal_budget == OnWalBudget::Journal && health &&
      (health->keeps_log_for_us ? health->retention && health->retention->bytes >= budget / 10 * 9
                                : moment.now - began_ > kStalledAfter);
  const Lsn flushed = health ? health->flushed : Lsn{};
  note_hoards(moment);
  const Lsn floor = ledger_->floor();
  const JournalEntry* const oldest = journal_->oldest();
  const auto lies_in_journal = [&](const LaneStanding& lane) {
    // Capture keeps to the fastest lane's pace, so that one lags only the source.
    const bool is_slow =
        is_over_budget_ && lane.durable && lane.waiting_since &&
        log_bytes_between(config.source, lane.durable->boundary, flushed) >= budget / 2;
    const bool lags = is_slow || is_troubled(lane, moment.now) ||
                      (oldest != nullptr && lane.accepted.after < oldest->from.after);
    // A lane whose journal is missing keeps the source, so that the journal can be put back.
    const bool is_held =
        lane.durable && lane.durable->boundary < floor && need_of(lane) == lane.durable;
    return lane.durable &&
           (lane.role == Role::RemovedLog || (lags && (is_over_budget_ || is_held)));
  };
  is_holding_ = may_rely_on_journal(config) &&
                std::ranges::any_of(moment.lanes | std::views::values, lies_in_journal);

  Segments& segments = journal_->segments();
  segments.set_max_size(config.journal.max_size);
  if (full_since_ && moment.now - *full_since_ > kFullForAtLeast) {
    const bool has_room =
        segments.room() >= std::min(config.journal.max_size / 4, kGiB) ||
        journal_->holds_after(least_need(moment.lanes).value_or(Cursor::at(Lsn::never())).after);
    full_since_ = has_room ? std::nullopt : std::optional{moment.now};
  }
}

void Backlog::forget(const Moment& moment) {
  const std::optional<Duration>& retention = moment.config.journal.retention;
  // A lane starts from its boundary after a crash, and until its cursor is saved, from an earlier
  // one.
  Position needed = Cursor::at(Lsn::never()).after;
  for (const auto& [name, lane] : moment.lanes) {
    if (lane.durable) needed = std::min(needed, Cursor::at(lane.durable->boundary).after);
  }
  // While a saved cursor depends on the run, it cannot be trimmed to start another, so a hole after
  // it would make the journal seem full.
  const bool must_extend_run = retention || (is_saved_below_floor_ && journal_->segments().run());
  for (const JournalEntry* oldest = nullptr;
       (oldest = journal_->oldest()) != nullptr && oldest->through.after <= needed;
       journal_->drop_oldest()) {
    if (must_extend_run) write_out(moment, [&] { return journal_->write_out(*oldest); });
  }
  journal_->segments().trim(
      std::min(needed, saved_need_),
      retention
          ? std::optional{moment.wall_clock - std::chrono::floor<Timestamp::duration>(*retention)}
          : std::nullopt);
}

bool Backlog::make_room(const Moment& moment) {
  const auto lanes = moment.lanes | std::views::values;
  const Cursor end = journal_->end().value_or(Cursor{});
  const Position last_event = journal_->last_event();
  const bool is_wanted = std::ranges::any_of(lanes, [&](const LaneStanding& lane) {
    return (lane.wants_more && lane.role != Role::Cleaner && lane.accepted.after >= last_event) ||
           lane.needs_capture_through > end.boundary;
  });
  const bool has_trouble = std::ranges::any_of(lanes, [&](const LaneStanding& lane) {
    return lane.durable && is_troubled(lane, moment.now);
  });
  const bool must_go_on = is_wanted || (is_holding_ && !is_full());
  while (journal_->tail_bytes() > moment.config.memory_budget / 2) {
    const JournalEntry& oldest = *journal_->oldest();
    const bool all_took = std::ranges::all_of(
        lanes, [&](const auto& lane) { return has_taken(lane, oldest, moment.now); });
    if (!all_took && !must_go_on) return false;
    // Once there is a run it goes on, since a hole would keep it from ever taking more.
    const bool keeps_all =
        is_holding_ || has_trouble || moment.config.journal.retention || journal_->segments().run();
    const bool is_kept =
        (all_took && !keeps_all) || write_out(moment, [&] { return journal_->write_out(oldest); });
    if (!is_kept && !all_took && !(is_wanted && may_strand(moment, oldest))) return false;
    journal_->drop_oldest();
  }
  return true;
}

// History goes first, oldest first. Then what the lanes have taken and the source still has, which
// lets a transaction larger than the journal pass.
bool Backlog::write_out(const Moment& moment, const std::function<bool()>& write) {
  if (write()) return true;
  const Cursor floor = Cursor::at(ledger_->floor());
  Position needed = is_saved_below_floor_ ? saved_need_ : Cursor::at(Lsn::never()).after;
  for (const auto& [name, lane] : moment.lanes) {
    if (!lane.durable) continue;
    const bool has_all = lane.durable->boundary >= floor.boundary && !is_troubled(lane, moment.now);
    needed =
        std::min(needed, has_all ? lane.accepted.after : Cursor::at(lane.durable->boundary).after);
  }
  Segments& segments = journal_->segments();
  for (Duration kept = moment.config.journal.retention.value_or(Duration{});; kept /= 2) {
    const std::uint64_t size = segments.size();
    const bool keeps_some = kept >= 1s;
    segments.trim(needed, keeps_some ? std::optional{moment.wall_clock -
                                                     std::chrono::floor<Timestamp::duration>(kept)}
                                     : std::nullopt);
    if (segments.size() < size && write()) return true;
    if (!keeps_some) break;
  }
  if (!full_since_) {
    log::warning("the journal in {} is full, or cannot be written",
                 moment.config.journal.dir.string());
  }
  full_since_ = moment.now;
  return false;
}

// A stranded lane has the source read again, which costs every lane. So one that is moving may
// first keep the others waiting, and for longer each time.
bool Backlog::may_strand(const Moment& moment, const JournalEntry& entry) {
  const bool someone_moves =
      std::ranges::any_of(moment.lanes | std::views::values, [&](const LaneStanding& lane) {
        return !has_taken(lane, entry, moment.now) && lane.is_reading &&
               moment.now - lane.moved_at < kFirstHoldBack &&
               lane.accepted.after >= entry.from.after;
      });
  if (!someone_moves) return true;
  held_back_ = held_back_.value_or(moment.now);
  if (moment.now - *held_back_ < kFirstHoldBack * (1U << strandings_)) return false;
  strandings_ = std::min(strandings_ + 1, kMostHoldBackDoublings);
  held_back_.reset();
  return true;
}

void Backlog::let_go(const Moment& moment) {
  for (const auto& [name, lane] : moment.lanes) {
    if (!lane.durable) last_away_[name] = moment.now;
    if (!lane.durable || !is_past_holding(moment, name, lane)) continue;
    last_away_[name] = moment.now;
    first_lag_.erase(name);
    log::warning(
        "sink {}: its changes can no longer be kept, so its tables will be read again when it "
        "returns",
        name);
    ledger_->update(name, [](LaneStanding& standing) { standing.durable.reset(); });
    journal_->wake_readers();
  }
}

bool Backlog::is_past_holding(const Moment& moment, const std::string& name,
                              const LaneStanding& lane) {
  const Cursor durable = lane.durable.value_or(Cursor{});
  if (lane.role == Role::RemovedLog) {
    return is_full() || need_of(lane) != durable ||
           moment.wall_clock - lane.removed_at.value_or(moment.wall_clock) > kRemovedLogKeptFor;
  }
  const bool cannot_be_held = is_full() || !may_rely_on_journal(moment.config);
  if (lane.role != Role::Mirror || !is_over_budget_ || !cannot_be_held || !moment.health) {
    first_lag_.erase(name);
    return false;
  }
  // The source may be over its budget for another reason, and a mirror that gains needs no remedy.
  const std::uint64_t margin = wal_budget_of(moment.config.source, *moment.health).value_or(0) / 2;
  const std::uint64_t lag =
      log_bytes_between(moment.config.source, durable.boundary, moment.health->flushed).value_or(0);
  const std::uint64_t first = first_lag_.try_emplace(name, lag).first->second;
  return lag >= margin &&
         (moment.now - std::max({lane.moved_at, began_, last_away_[name]}) > kStalledAfter ||
          lag > first + margin);
}

std::optional<Segments::Run> Backlog::sync(const Moment& moment) {
  if (!is_holding_ && !moment.config.journal.retention) return std::nullopt;
  write_out(moment, [&] { return journal_->write_out_all(moment.wall_clock); });
  if (!journal_->segments().sync()) full_since_ = moment.now;
  const auto run = journal_->segments().run();
  synced_ = run.value_or(Segments::Run{}).through;
  return is_holding_ ? run : std::nullopt;
}

void Backlog::note_saving(const Standings& lanes) {
  for (const auto& [name, lane] : lanes) {
    if (!lane.durable) continue;
    saved_need_ = std::min(saved_need_, Cursor::at(lane.durable->boundary).after);
    is_saved_below_floor_ = is_saved_below_floor_ || lane.durable->boundary < ledger_->floor();
  }
}

void Backlog::note_saved(const Standings& lanes) {
  saved_need_ = Cursor::at(Lsn::never()).after;
  is_saved_below_floor_ = false;
  note_saving(lanes);
}

}  // namespace tidemark
