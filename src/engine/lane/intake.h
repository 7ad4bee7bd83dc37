#pragma once

#include "journal/journal.h"
#include "transform/relabeller.h"

namespace tidemark {

// One lane's reading of the journal. It joins small entries into one batch, cuts at a limit, and
// gives the tables the labels of the lane's own survey.
class Intake {
 public:
  struct Taken {
    enum class Why : std::uint8_t {
      // Another take() may give more at once.
      More,
      // The intake has given all that the journal has, or all up to the limit.
      Dry,
      // The journal lacks what comes next.
      Missing,
    };

    // Null if there were no events.
    std::shared_ptr<const Batch> batch;
    Why why = Why::Dry;
  };

  Intake(std::shared_ptr<Journal> journal, Relabeller relabeller, BatchLimits limits, Cursor start,
         const Wakeup& wakeup)
      : reader_{std::move(journal), wakeup},
        relabeller_{std::move(relabeller)},
        limits_{limits},
        cursor_{start},
        unseen_commit_{start.after.step == 0 ? std::nullopt
                                             : std::optional{start.after.commit_lsn}} {}

  // Takes the next events that commit below `limit`, and moves the cursor past them. It stops
  // before a transaction that changes one of the `held` relations, or after it if it has begun.
  Taken take(Lsn limit, const std::set<Oid>& held);
  // The last take() stopped for a held relation.
  [[nodiscard]] bool is_held() const { return cursor_.after >= Cursor::at(held_at_).after; }
  [[nodiscard]] Cursor cursor() const { return cursor_; }
  [[nodiscard]] bool is_near_end() const { return reader_.is_near_end(); }
  // The tables whose changes were skipped since the last call, because the survey lacks them.
  std::set<TableName> take_unknown_tables() { return std::exchange(unknown_tables_, {}); }
  // Whether the intake has met a mirror's table in another shape since this was last asked.
  bool take_has_conformed() { return std::exchange(has_conformed_, false); }
  // The commit of the transaction that the intake started in, once the cursor has passed it and the
  // journal had nothing of it. Given only once.
  std::optional<Lsn> take_missing_commit();

 private:
  void look_for_unseen_commit(const std::vector<JournalEntry>& entries);
  // Appends the entry's unread events to `joined`. False if `limit` cut the entry short.
  bool add(const JournalEntry& entry, Position limit, Batch& joined);
  void add_change(Event change, const Relabeller::Label& label, Batch& joined);

  Journal::Reader reader_;
  Relabeller relabeller_;
  BatchLimits limits_;
  Cursor cursor_;
  std::optional<Lsn> unseen_commit_;
  std::set<TableName> unknown_tables_;
  bool has_conformed_ = false;
  Lsn held_at_ = Lsn::never();
};

}  // namespace tidemark
