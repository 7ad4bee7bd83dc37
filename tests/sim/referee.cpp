#include "sim/referee.h"

#include <fmt/core.h>

#include <ranges>

#include "state/state_keeper.h"

namespace tidemark::sim {

void Referee::allow_letting_go(const FakeSink& sink) {
  for (Watched& lane : lanes_) lane.may_be_let_go |= &lane.sink == &sink;
}

// It is a gap only for a lane that the journal was holding changes for.
void Referee::note_lost_journal() {
  follow_state();
  synced_.reset();
  const Lsn released = state_.released.value_or(Checkpoint{}).offset;
  for (Watched& lane : lanes_) {
    const auto record = state_.sinks.find(lane.sink.name());
    if (record == state_.sinks.end() || record->second.lane.cursor.value_or(released) >= released)
      continue;
    fakes_.findings.count("journal lost with a backlog");
    lane.sink.excused_below = std::max(lane.sink.excused_below, released);
    lane.may_be_copied_again = true;
    lane.may_be_let_go |= lane.sink.is_mirror();
  }
}

void Referee::note_dropped_slot() {
  for (Watched& lane : lanes_) lane.may_be_copied_again = true;
}

void Referee::follow_state() {
  if (std::exchange(bytes_seen_, items_.bytes_written) == items_.bytes_written) return;
  const State before = std::exchange(state_, read_state(items_).value_or(StoredState{}).state);
  if (state_.epoch != before.epoch) synced_.reset();
  for (Watched& lane : lanes_) {
    if (state_.released && state_.sinks.contains(lane.sink.name())) follow_lane(lane, before);
  }
}

void Referee::follow_lane(Watched& lane, const State& before) {
  FakeSink& sink = lane.sink;
  const SinkRecord& record = state_.sinks.at(sink.name());
  const std::optional<Lsn> cursor = record.lane.cursor;
  const bool was_let_go = std::exchange(lane.is_let_go, !cursor);
  if (was_let_go || !cursor) sink.excused_below = cursor.value_or(Lsn::never());
  if (!cursor && !was_let_go) {
    fakes_.findings.count(sink.is_mirror() ? "mirror let go" : "removed log let go");
    lane.may_be_copied_again = true;
    if (!lane.may_be_let_go) fakes_.findings.fail(sink.name() + " was let go without cause");
  }
  for (const auto& [table, copy] : record.tables) {
    // Its reload may be ahead of where it came back.
    if (was_let_go) sink.excused_below = std::max(sink.excused_below, copy.skip_below);
    const CopyRecord* const earlier = before.find_copy(sink.name(), table);
    if (!lane.may_be_copied_again && earlier != nullptr && earlier->copied_at &&
        copy.job() != nullptr)
      fakes_.findings.fail(
          fmt::format("{} is sent {} again without cause", sink.name(), table.text()));
  }
}

const Database::Change* Referee::first_lacking(const FakeSink& sink, Lsn offset) const {
  const Database& database = fakes_.database;
  for (const Database::Change& change : database.log() | std::views::drop(sink.first_owed())) {
    if (change.commit >= offset) break;
    if (!sink.is_mirror()) return &change;
    const CopyRecord* const copy =
        state_.find_copy(sink.name(), database.shapes()[change.table]->name);
    if (copy == nullptr) continue;
    const CopyJob* const job = copy->job();
    const bool is_loading = job != nullptr && job->is_load();
    if (is_loading && job->point == Lsn{}) continue;
    if (change.commit >= std::max(copy->skip_below, is_loading ? job->point : Lsn{}))
      return &change;
  }
  return nullptr;
}

bool Referee::journal_holds(Position first, Lsn offset) {
  const auto holds = [&] {
    return synced_ && synced_->from.after < first && synced_->through.boundary >= offset;
  };
  if (holds()) return true;
  TornFiles left;
  left.copy_what_is_safe(disk_);
  synced_ = Segments{
      left,
      {std::filesystem::path{kJournalDirectory} / state_.epoch.id, state_.epoch, kGiB,
       offset}}.run();
  return holds();
}

void Referee::check() {
  const Lsn confirmed = fakes_.database.slot.value_or(Lsn{});
  const bool has_lost = std::exchange(losses_seen_, files_.losses()) != files_.losses();
  const bool has_moved = std::exchange(confirmed_seen_, confirmed) != confirmed;
  if (!has_lost && !has_moved && bytes_seen_ == items_.bytes_written) return;
  if (has_lost) synced_.reset();
  follow_state();
  for (const Watched& lane : lanes_) {
    const Database::Change* const lacking = first_lacking(lane.sink, confirmed);
    if (lacking == nullptr) continue;
    fakes_.findings.count("released on the journal's word");
    if (journal_holds(lacking->position(), confirmed)) continue;
    fakes_.findings.fail(fmt::format(
        "{} is confirmed, and the change at {} is neither in {} nor in the synced journal",
        confirmed.text(), lacking->position().text(), lane.sink.name()));
  }
}

bool Referee::has_caught_up(const FakeSink& sink, Lsn offset) const {
  const auto record = state_.sinks.find(sink.name());
  if (record == state_.sinks.end() || !fakes_.database.slot) return false;
  const auto is_following = [](const auto& entry) {
    return entry.second.copied_at && entry.second.job() == nullptr;
  };
  const LaneRecord& lane = record->second.lane;
  return lane.cursor >= offset && lane.stream_break == LaneRecord::Break::None &&
         std::ranges::count_if(record->second.tables, is_following) ==
             std::ssize(fakes_.database.shapes()) &&
         first_lacking(sink, offset) == nullptr;
}

}  // namespace tidemark::sim
