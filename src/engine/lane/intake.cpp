#include "engine/lane/intake.h"

namespace tidemark {
namespace {

// The commit that ends a message outside any transaction stands where the message does.
Position place_of(const Event& event) {
  const Transaction& transaction = *event.transaction;
  if (transaction.source == EventSource::LoneMessage)
    return Position::change(transaction.commit_lsn, 0);
  return event.position().value_or(Position{});
}

// The commit of the first change after `passed` to one of the relations, or never.
Lsn first_change_of(const std::set<Oid>& relations, std::span<const JournalEntry> entries,
                    Position passed) {
  for (const JournalEntry& entry : entries) {
    for (const Event& event : entry.batch->events()) {
      if (event.table != nullptr && relations.contains(event.table->relation) &&
          !event.table->is_namesake && place_of(event) > passed)
        return event.transaction->commit_lsn;
    }
  }
  return Lsn::never();
}

}  // namespace

Intake::Taken Intake::take(Lsn limit, const std::set<Oid>& held) {
  if (held.empty()) held_at_ = Lsn::never();
  Position last = Cursor::at(std::min(limit, held_at_)).after;
  if (cursor_.after >= last) return {};
  const Journal::Reader::Result read = reader_.read_after(cursor_.after, limits_);
  if (read.entries.empty() && !read.end) return {.why = Taken::Why::Missing};
  if (read.entries.empty()) {
    // Nothing lies between the cursor and the end, so its boundary is safe even beyond the limit.
    cursor_ = std::max(cursor_, read.end.value_or(cursor_));
    return {};
  }
  if (!held.empty()) {
    const Lsn first = first_change_of(held, read.entries, cursor_.after);
    held_at_ = std::min(held_at_, std::max(first, cursor_.next_break()));
    last = std::min(last, Cursor::at(held_at_).after);
  }
  look_for_unseen_commit(read.entries);
  relabeller_.forget_if_many();
  const JournalEntry& first = read.entries.front();
  if (read.entries.size() == 1 && first.from.after >= cursor_.after &&
      first.through.after <= last && !relabeller_.changes_any(*first.batch)) {
    cursor_ = first.through;
    return {first.batch->empty() ? nullptr : first.batch, Taken::Why::More};
  }
  auto joined = std::make_shared<Batch>();
  std::size_t events = 0;
  for (const JournalEntry& entry : read.entries) events += entry.batch->events().size();
  joined->reserve(events);
  const bool is_whole = std::ranges::all_of(
      read.entries, [&](const JournalEntry& entry) { return add(entry, last, *joined); });
  return {joined->empty() ? nullptr : joined, is_whole ? Taken::Why::More : Taken::Why::Dry};
}

// The entry that has a transaction's commit ends beyond it, so it is read wherever the cursor is in
// that transaction.
void Intake::look_for_unseen_commit(const std::vector<JournalEntry>& entries) {
  const auto is_of_it = [this](const Event& event) {
    return event.transaction->commit_lsn == unseen_commit_;
  };
  for (const JournalEntry& entry : entries) {
    if (unseen_commit_ && std::ranges::any_of(entry.batch->events(), is_of_it))
      unseen_commit_.reset();
  }
}

std::optional<Lsn> Intake::take_missing_commit() {
  if (!unseen_commit_ || cursor_.after.commit_lsn <= *unseen_commit_) return std::nullopt;
  return std::exchange(unseen_commit_, std::nullopt);
}

void Intake::add_change(Event change, const Relabeller::Label& label, Batch& joined) {
  if (!label.table) {
    unknown_tables_.insert(change.table->name);
    return;
  }
  change.table = label.table.get();
  has_conformed_ = has_conformed_ || label.conformer;
  if (const auto kept = label.conformer ? label.conformer->conform(change, joined) : change)
    joined.add_borrowed(*kept);
}

bool Intake::add(const JournalEntry& entry, Position limit, Batch& joined) {
  joined.borrow(entry.batch);
  const Position passed = cursor_.after;
  const Table* original = nullptr;
  const Relabeller::Label* label = nullptr;
  for (const Event& event : entry.batch->events()) {
    const Position place = place_of(event);
    if (place > limit) {
      cursor_.after = std::max(cursor_.after, limit);
      return false;
    }
    if (event.op == Op::Commit) cursor_ = std::max(cursor_, Cursor::at(event.commit_end()));
    if (place <= passed) continue;
    if (event.table == nullptr) {
      joined.add_borrowed(event);
      continue;
    }
    if (std::exchange(original, event.table) != event.table)
      label = &relabeller_.relabel(*original);
    add_change(event, *label, joined);
  }
  cursor_ = std::max(cursor_, entry.through);
  return true;
}

}  // namespace tidemark
