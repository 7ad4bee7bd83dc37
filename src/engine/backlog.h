// Decides where each lane's backlog is held.
//
// Below the WAL budget the source holds it. The journal is then only a cache that lets capture go
// on at the pace of the fastest lane: it is never synced, and whatever it lacks is read again. At
// the budget the journal holds it: it is synced, and the source is released past it. If the journal
// is full or cannot be relied on, a mirror is let go (it loses its cursor and is backfilled later),
// and a log goes on holding the source. Not thread-safe: only the capture task may call it.
#pragma once

#include "config/config.h"
#include "engine/ledger.h"
#include "journal/journal.h"
#include "sources/source.h"

namespace tidemark {

// Only for capture's own steps.
class Backlog {
 public:
  // The inputs of one decision, all taken at the same time.
  struct Moment {
    const Config& config;
    const Standings& lanes;
    const std::optional<SourceHealth>& health;
    Instant now;
    Timestamp wall_clock;
  };

  Backlog(std::shared_ptr<Journal> journal, std::shared_ptr<Ledger> ledger, Instant now)
      : journal_{std::move(journal)}, ledger_{std::move(ledger)}, began_{now} {}

  // Where a new reader of the source must start. If that is not the journal's end, the journal
  // starts again from there.
  Cursor rewind_if_needed(const Moment& moment);
  [[nodiscard]] bool needs_rewind(const Moment& moment) const;

  // Forgets what nobody needs, and lets go of lanes that cannot be held. True if the journal has
  // room for another batch.
  bool tend(const Moment& moment);
  // The source has nothing more for now, so no lane is being kept waiting by another.
  void note_caught_up() { held_back_ = {}; }

  // The journal is to hold some lane's backlog in place of the source.
  [[nodiscard]] bool is_holding() const { return is_holding_; }
  [[nodiscard]] bool is_over_budget() const { return is_over_budget_; }
  // The journal could not take something that a lane needs.
  [[nodiscard]] bool is_full() const { return full_since_.has_value(); }
  // The segments hold more for some lane than has been synced.
  [[nodiscard]] bool has_unsynced_backlog() const {
    return is_holding_ && journal_->segments().run().value_or(Segments::Run{}).through != synced_;
  }
  // Call before each release. Flushes and syncs the journal if it holds a backlog or has a
  // retention. Returns its run on disk if the release may count on that.
  std::optional<Segments::Run> sync(const Moment& moment);
  // Call these as a save of the lanes' cursors begins, and once it has ended. In between, the
  // segments are kept both for those cursors and for the ones before.
  void note_saving(const Standings& lanes);
  void note_saved(const Standings& lanes);

 private:
  [[nodiscard]] bool is_troubled(const LaneStanding& lane, Instant now) const;
  [[nodiscard]] bool has_taken(const LaneStanding& lane, const JournalEntry& entry,
                               Instant now) const;
  void note_hoards(const Moment& moment);
  [[nodiscard]] Cursor need_of(const LaneStanding& lane) const;
  [[nodiscard]] std::optional<Cursor> least_need(const Standings& lanes,
                                                 bool only_reading = false) const;
  void weigh(const Moment& moment);
  void forget(const Moment& moment);
  bool make_room(const Moment& moment);
  bool write_out(const Moment& moment, const std::function<bool()>& write);
  bool may_strand(const Moment& moment, const JournalEntry& entry);
  void let_go(const Moment& moment);
  bool is_past_holding(const Moment& moment, const std::string& name, const LaneStanding& lane);

  std::shared_ptr<Journal> journal_;
  std::shared_ptr<Ledger> ledger_;
  Instant began_;
  Instant rewound_at_;
  Position saved_need_;
  // A cursor that the state may hold lies below the floor that was saved with it, so only the
  // segments have its changes.
  bool is_saved_below_floor_ = false;
  Cursor synced_;
  bool is_over_budget_ = false;
  bool is_holding_ = false;
  std::optional<Instant> full_since_;
  // Since when a moving lane has kept a faster one waiting because the journal has no room.
  std::optional<Instant> held_back_;
  unsigned strandings_ = 0;
  // How far behind each mirror was when it was first found over the budget.
  std::map<std::string, std::uint64_t> first_lag_;
  // When each lane was last seen without a cursor. One that comes back gets time to show that it
  // moves.
  std::map<std::string, Instant> last_away_;
  // Keyed by a lane's durable offset: since when the lane has had more than half the WAL budget
  // accepted but not durable.
  std::map<Lsn, Instant> hoards_;
};

}  // namespace tidemark
