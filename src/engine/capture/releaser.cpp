#include "engine/capture/releaser.h"

#include <ranges>

#include "sources/registry.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

// A state in a table makes log of its own at each save, which would call for another.
constexpr Duration kBusyPaceForTable = 1s;
constexpr Duration kIdlePaceForTable = 1min;
// Well above what a save makes. More is somebody else's, and must not pile up.
constexpr std::uint64_t kMostIdleLog = 2 * kMiB;

std::optional<Lsn> cursor_of(const LaneStanding& lane) {
  return lane.durable ? std::optional{lane.durable->boundary} : std::nullopt;
}

Cursor segments_end(Journal& journal) {
  return journal.segments().run().value_or(Segments::Run{}).through;
}

// The slowest lane's count of durable batches, for the crash points. Empty until every lane can
// take the stream.
std::optional<std::uint64_t> durable_batches(const Standings& lanes) {
  std::optional<std::uint64_t> least;
  for (const LaneStanding& lane : lanes | std::views::values) {
    if (lane.role == LaneStanding::Role::RemovedLog) continue;
    if (!lane.is_reading && lane.durable_batches == 0) return std::nullopt;
    least = std::min(least.value_or(lane.durable_batches), lane.durable_batches);
  }
  return least;
}

}  // namespace

Releaser::Releaser(Parts& parts, Starter& starter, Backlog& backlog, const Stage& stage)
    : parts_{parts},
      starter_{starter},
      backlog_{backlog},
      journal_{stage.journal},
      ledger_{stage.ledger},
      saved_{stage.ledger->all()},
      saved_segments_end_{segments_end(*journal_)} {
  for (auto& [name, lane] : saved_) {
    const auto cursor = parts.state.read(
        [&sink = name](const State& state) { return state.sinks.at(sink).lane.cursor; });
    lane.durable = cursor ? std::optional{Cursor::at(*cursor)} : std::nullopt;
  }
  backlog_.note_saved(saved_);
}

bool Releaser::has_news(const Standings& lanes, Lsn received, Lsn released) const {
  const auto is_beyond = [&](const LaneStanding& lane) {
    return cursor_of(lane).value_or(received) > released;
  };
  const auto is_same = [](const auto& a, const auto& b) {
    return a.first == b.first && cursor_of(a.second) == cursor_of(b.second);
  };
  const bool could_release = (backlog_.is_holding() && !backlog_.is_full()) ||
                             std::ranges::all_of(lanes | std::views::values, is_beyond);
  return (received > released && could_release) || ledger_->floor() > released ||
         (released != Lsn::never() && backlog_.has_unsynced_backlog()) ||
         segments_end(*journal_) > saved_segments_end_ ||
         !std::ranges::equal(lanes, saved_, is_same);
}

Instant Releaser::due(const Backlog::Moment& moment) const {
  if (!moment.config.state_table || !last_saved_) return saving_.due();
  const bool is_busy =
      backlog_.is_over_budget() || std::ranges::any_of(moment.lanes, [&](const auto& entry) {
        const auto before = saved_.find(entry.first);
        return before == saved_.end() ||
               entry.second.durable_batches != before->second.durable_batches ||
               log_bytes_between(moment.config.source, cursor_of(before->second).value_or(Lsn{}),
                                 cursor_of(entry.second).value_or(Lsn{})) > kMostIdleLog;
      });
  return std::max(saving_.due(), *last_saved_ + (is_busy ? kBusyPaceForTable : kIdlePaceForTable));
}

Releaser::Outcome Releaser::step(const Backlog::Moment& moment, ChangeReader* reader,
                                 bool at_once) {
  using Step = CrashPoint::Step;
  const ChangeReader* const open_reader = reader;
  if (reader != nullptr && !at_once && !reader->takes_release()) reader = nullptr;
  if (at_once) abandon_save();
  if (under_way_) {
    if (!under_way_->task->has_ended()) return {};
    return conclude(*std::exchange(under_way_, std::nullopt), reader, moment.now);
  }
  const Lsn received = reader != nullptr ? journal_->end().value_or(Cursor{}).boundary : Lsn{};
  const Lsn released = reader != nullptr ? reader->released() : Lsn::never();
  if (const auto batches = durable_batches(moment.lanes))
    parts_.crash_point.pass(Step::AfterDurable, *batches);
  if (!has_news(moment.lanes, received, released)) return {};
  if (!at_once && moment.now < due(moment)) return {.again = due(moment)};

  const Standings lanes =
      ledger_->raise_floor(received, reader != nullptr ? backlog_.sync(moment) : std::nullopt);
  std::optional<Checkpoint> checkpoint;
  if (reader != nullptr && ledger_->floor() > released)
    checkpoint = reader->checkpoint_at(ledger_->floor());
  if (open_reader != nullptr) starter_.record_last_read(*open_reader);
  starter_.record_cursors(checkpoint);
  // The cursors are the ledger's latest, which may be beyond `lanes`.
  if (const auto latest = durable_batches(ledger_->all()))
    parts_.crash_point.pass(Step::AfterDurable, *latest);
  if (parts_.crash_point.is_imminent()) return {.again = moment.now + 10ms};
  backlog_.note_saving(lanes);
  Save save{moment.now, lanes, segments_end(*journal_), std::move(checkpoint)};
  if (open_reader != nullptr && !at_once) {
    save.task = std::make_unique<BackgroundSave>(parts_);
    under_way_ = std::move(save);
    return {};
  }
  parts_.state.save();
  return conclude(std::move(save), reader, moment.now);
}

Releaser::Outcome Releaser::conclude(Save save, ChangeReader* reader, Instant now) {
  using Step = CrashPoint::Step;
  backlog_.note_saved(saved_ = std::move(save.lanes));
  saved_segments_end_ = save.segments_end;
  last_saved_ = save.began;
  saving_.ran(save.began, parts_.runner.now());
  // There may be news already, which nothing else would announce.
  const Instant again = save.task ? now : Instant::max();
  if (!save.checkpoint || reader == nullptr) return {.again = again};
  reader->release(*save.checkpoint, now);
  const auto batches = durable_batches(saved_);
  if (batches && parts_.crash_point.due(Step::AfterAck, *batches)) {
    reader->await_release();
    parts_.crash_point.pass(Step::AfterAck, *batches);
  }
  return {.has_released = true, .again = again};
}

}  // namespace tidemark
