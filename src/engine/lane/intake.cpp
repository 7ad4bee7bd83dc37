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

}  // namespace

Intake::Taken Intake::take(Lsn limit) {
  const Position last = Cursor::at(limit).after;
  if (cursor_.after >= last) return {};
  const Journal::Reader::Result read = reader_.read_after(cursor_.after, limits_);
  if (read.entries.empty() && !read.end) return {.why = Taken::Why::Missing};
  if (read.entries.empty()) {
    // Nothing lies between the cursor and the end, so its boundary is safe even beyond the limit.
    cursor_ = std::max(cursor_, read.end.value_or(cursor_));
    return {};
  }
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

bool Intake::add(const JournalEntry& entry, Position limit, Batch& joined) {
  joined.borrow(entry.batch);
  const Position passed = cursor_.after;
  const Table* original = nullptr;
  const Table* relabelled = nullptr;
  for (Event event : entry.batch->events()) {
    const Position place = place_of(event);
    if (place > limit) {
      cursor_.after = std::max(cursor_.after, limit);
      return false;
    }
    if (event.op == Op::Commit) cursor_ = std::max(cursor_, Cursor::at(event.commit_end()));
    if (place <= passed) continue;
    if (event.table != nullptr) {
      if (std::exchange(original, event.table) != event.table)
        relabelled = relabeller_.relabel(*original);
      if (relabelled == nullptr) {
        unknown_tables_.insert(original->name);
        continue;
      }
      event.table = relabelled;
    }
    joined.add_borrowed(event);
  }
  cursor_ = std::max(cursor_, entry.through);
  return true;
}

}  // namespace tidemark
