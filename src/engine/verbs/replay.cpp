#include "engine/verbs/replay.h"

#include <fmt/core.h>

#include "format/temporal.h"
#include "sinks/sink.h"

namespace tidemark {
namespace {

struct ReplayStart {
  Lsn offset;
  // Empty unless less is replayed than was asked for.
  std::string shortfall;
};

void require_replayable(const Config& config, const SinkConfig& sink) {
  if (sink.sink->capabilities().mirrors_tables) {
    throw StopError{
        fmt::format("sink {} is a mirror, and a replay would put old rows over newer ones",
                    sink.name),
        fmt::format("run `tidemark backfill TABLE --sink {}`", sink.name)};
  }
  if (!config.journal.retention) {
    throw StopError{"the journal has no retention, so it keeps nothing to replay",
                    R"(for later changes, set retention = "24h" under [journal])"};
  }
}

// Changes from before a load's point must not follow some of its rows.
void require_unbroken(const State& state, const std::string& name) {
  const SinkRecord& sink = state.sinks.at(name);
  const LaneRecord::Break broken = sink.lane.stream_break;
  const bool is_loading = std::ranges::any_of(sink.tables, [](const auto& entry) {
    return entry.second.job() != nullptr && entry.second.job()->is_load();
  });
  if (sink.lane.epoch && !sink.lane.former_cursor && !is_loading &&
      (broken == LaneRecord::Break::None || broken == LaneRecord::Break::Replay))
    return;
  throw StopError{fmt::format("sink {} has yet to be loaded", name),
                  "try again once it is following"};
}

ReplayStart find_start(const VerbRequest& request, const Segments& segments, Timestamp now) {
  const std::optional<Cursor> earliest = segments.find(Timestamp{});
  const auto first = earliest ? segments.reader()->read_after(earliest->after) : std::nullopt;
  if (!earliest || !first)
    throw StopError{"the journal holds no changes yet", "none: there is nothing to replay"};
  Buffer time;
  write_iso_instant(time, first->captured);
  const std::string beginning =
      fmt::format("the journal begins at {} ({})", earliest->boundary.text(), time.view());
  if (request.from && *request.from < earliest->boundary) {
    throw StopError{fmt::format("{} is no longer kept: {}", request.from->text(), beginning),
                    "use --from " + earliest->boundary.text()};
  }
  if (request.from) return {*request.from};
  const Timestamp since =
      now - std::chrono::floor<Timestamp::duration>(request.since.value_or(Duration{}));
  if (since < first->captured)
    return {earliest->boundary, "; --since reaches further back, but " + beginning};
  return {segments.find(since).value_or(*earliest).boundary};
}

// False if the lane has not come beyond that. From here on the journal is kept for the new cursor.
bool move_back(const Stage& stage, const std::string& sink, Cursor start) {
  std::optional<Cursor> before;
  const auto move_to = [&](Cursor cursor, LaneStanding& lane) {
    lane.durable = lane.accepted = cursor;
  };
  stage.ledger->update(sink, [&](LaneStanding& lane) {
    if (!lane.durable || lane.durable->after <= start.after) return;
    before = lane.durable;
    move_to(start, lane);
  });
  if (!before) return false;
  if (stage.journal->holds_after(start.after)) return true;
  stage.ledger->update(sink, [&](LaneStanding& lane) { move_to(*before, lane); });
  throw StopError{
      fmt::format("the journal lacks some of the changes after {}", start.boundary.text()),
      "see in `tidemark status` whether it is full, and try again from a later point"};
}

}  // namespace

std::string replay(const VerbRequest& request, const std::string& sink, const EngineLink& link) {
  const std::shared_ptr<const Config> config = link.monitor().config();
  require_replayable(*config, config->sink_named(sink));
  const Timestamp asked = wall_clock_now();
  std::string done;
  link.while_closed(sink, [&](Parts& parts, const Stage& stage) {
    parts.state.read([&](const State& state) { require_unbroken(state, sink); });
    const ReplayStart start = find_start(request, stage.journal->segments(), asked);
    done = fmt::format("sink {} has been sent nothing from {} on, so there is nothing to replay",
                       sink, start.offset.text());
    // Under the state's lock, since capture copies cursors from the ledger to the state.
    parts.state.edit_lane(sink, [&](LaneRecord& lane) {
      if (!move_back(stage, sink, Cursor::at(start.offset))) return;
      lane.stream_break = LaneRecord::Break::Replay;
      lane.cursor = start.offset;
      done = fmt::format("sink {} replays from {}{}{}", sink, start.offset.text(),
                         lane.is_paused ? " once it is resumed" : "", start.shortfall);
    });
    parts.state.save();
  });
  return done;
}

}  // namespace tidemark
