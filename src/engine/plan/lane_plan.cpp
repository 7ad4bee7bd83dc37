#include "engine/plan/lane_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "engine/plan/copy_plan.h"

namespace tidemark {
namespace {

using Contents = SinkStatus::Contents;
using StreamBreak = LaneRecord::Break;

// A log that keeps its position apart from its records can lose the one and still have the other.
bool lost_only_its_position(const LaneFacts& facts, const LaneRecord& lane) {
  return facts.capabilities.stores_position && !facts.capabilities.mirrors_tables &&
         lane.position && !facts.status.epoch && facts.status.contents == Contents::Unknown;
}

bool kept_its_data(const LaneFacts& facts, const LaneRecord& lane) {
  if (lane.incarnation != facts.status.incarnation) return false;
  if (!facts.capabilities.stores_position || lost_only_its_position(facts, lane) ||
      lane.stream_break == StreamBreak::Replay)
    return true;
  // The sink has only now been told to store positions.
  if (!facts.status.epoch && !lane.position) return true;
  return facts.status.epoch == lane.epoch && facts.status.position >= lane.position;
}

SinkVerdict judge_sink(const LaneFacts& facts, const LaneRecord& lane) {
  const bool is_new = !lane.epoch;
  const bool after_gap = lane.stream_break == StreamBreak::Gap;
  return {.after_gap = after_gap,
          .has_new_stream = after_gap || lane.stream_break == StreamBreak::NewStream,
          .was_let_go = !is_new && !lane.cursor,
          .is_same_sink = !is_new && lane.incarnation == facts.status.incarnation,
          .intact = !is_new && !after_gap && kept_its_data(facts, lane)};
}

// A sink may remember a later epoch than the state does, if the state was lost.
Epoch epoch_for_stream(const LaneFacts& facts, const LaneRecord& lane) {
  Epoch epoch = facts.stream_epoch;
  for (const std::optional<Epoch>& known : {lane.epoch, facts.status.epoch}) {
    if (known)
      epoch.number = std::max(epoch.number, known->number + (known->id == epoch.id ? 0 : 1));
  }
  return epoch;
}

class LanePlanner {
 public:
  LanePlanner(const LaneFacts& facts, SinkRecord& record)
      : facts_{facts},
        record_{record},
        lane_{record.lane},
        is_new_{!lane_.epoch},
        verdict_{judge_sink(facts, lane_)} {}

  PlanNews plan() {
    require_shared_history();
    plan_sink();
    plan_copies(facts_, verdict_, record_, news_);
    // Rows that others wrote, or that the source has since lost, could not be had again.
    lane_.can_be_rebuilt =
        mirrors() && std::ranges::all_of(facts_.copies, [this](const auto& copy) {
          return copy.gets_every_operation && !facts_.there(copy).shared;
        });
    if (lane_.stream_break != StreamBreak::Replay) lane_.stream_break = StreamBreak::None;
    return std::move(news_);
  }

 private:
  [[nodiscard]] bool mirrors() const { return facts_.capabilities.mirrors_tables; }

  void require_shared_history() {
    const auto held = held_position(facts_.capabilities, facts_.status, lane_);
    const auto shared = std::exchange(lane_.shared_history, std::nullopt);
    if (!held || !shared || held->commit_lsn <= *shared) return;
    throw GapError{
        fmt::format("the server was restored or promoted: its history parts from the sinks' at {}, "
                    "and they have seen {}",
                    shared->text(), held->commit_lsn.text())};
  }

  void plan_sink() {
    if (verdict_.intact && lost_only_its_position(facts_, lane_)) {
      news_.warnings.push_back(fmt::format(
          "sink {} has lost its position, so changes that were not confirmed may repeat",
          facts_.name));
      lane_.position.reset();
    }
    if (verdict_.intact && verdict_.was_let_go)
      warn(fmt::format("sink {} has missed changes", facts_.name));
    if (lane_.stream_break == StreamBreak::Replay) begin_replay();
    if (verdict_.intact) return;
    const bool held_anything =
        lane_.position || std::ranges::any_of(record_.tables, [](const auto& entry) {
          return entry.second.copied_at.has_value();
        });
    if (!is_new_ && !verdict_.after_gap && (mirrors() || held_anything)) {
      warn(fmt::format("sink {} has lost data that it held, or is another destination",
                       facts_.name));
    }
    if (is_new_ || verdict_.after_gap) lane_.epoch = epoch_for_stream(facts_, lane_);
    lane_.incarnation = facts_.status.incarnation;
    lane_.position = held_position(facts_.capabilities, facts_.status, lane_);
    // A stream that we have no record of may have fed this sink before.
    verdict_.holds_unrecorded_rows = facts_.status.contents == Contents::NotEmpty ||
                                     (is_new_ && facts_.is_known_by_another_name) ||
                                     (facts_.status.contents == Contents::Unknown &&
                                      lane_.stream_break == StreamBreak::TakenOver);
    for (auto& [name, copy] : record_.tables) {
      if (auto* const left_out = std::get_if<CopyRecord::LeftOut>(&copy.state)) {
        left_out->was_incomplete = left_out->was_incomplete || mirrors();
        copy.skip_below = {};
      }
    }
  }

  // A sink that stores its position takes a change again only in another epoch.
  void begin_replay() {
    for (auto& [name, copy] : record_.tables) {
      copy.skip_below = {};
      copy.mark.reset();
    }
    if (!facts_.capabilities.stores_position) return;
    lane_.epoch = {epoch_for_stream(facts_, lane_).number + 1, facts_.fresh_id};
    lane_.position.reset();
  }

  void warn(const std::string& loss) {
    news_.warnings.push_back(warning_of_loss(facts_, loss, mirrors()));
  }

  const LaneFacts& facts_;
  SinkRecord& record_;
  LaneRecord& lane_;
  bool is_new_;
  SinkVerdict verdict_;
  PlanNews news_;
};

}  // namespace

PlanNews plan_lane(const LaneFacts& facts, SinkRecord& record) {
  return LanePlanner{facts, record}.plan();
}

std::optional<Position> held_position(const SinkCapabilities& capabilities,
                                      const SinkStatus& status, const LaneRecord& lane) {
  if (!capabilities.stores_position || status.epoch != lane.epoch) return std::nullopt;
  return status.position;
}

}  // namespace tidemark
