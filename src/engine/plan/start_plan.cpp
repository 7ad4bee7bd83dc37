#include "engine/plan/start_plan.h"

#include <fmt/core.h>

#include "core/digest.h"
#include "core/text.h"
#include "engine/lane/outbox_cleaner.h"
#include "transform/sink_view.h"
#include "transform/suspected_copies.h"

namespace tidemark {
namespace {

using Break = LaneRecord::Break;

std::string destination_digest(const SinkConfig& sink) {
  return hex(sha256(sink.sink->destination()).substr(0, 8));
}

bool is_configured(const StartFacts& facts, const std::string& name) {
  return std::ranges::count(facts.lanes, name, &SinkConfig::name) > 0;
}

void begin_epoch(const StartFacts& facts, State& state) {
  state.epoch = {state.epoch.number + 1, facts.fresh_id};
  state.released.reset();
  for (auto& [name, sink] : state.sinks) {
    sink.lane.stream_break = sink.lane.epoch ? Break::Gap : Break::NewStream;
    sink.lane.cursor.reset();
    sink.lane.shared_history.reset();
    sink.lane.removed_at.reset();
  }
}

// A log that is behind gets the changes of each table that has had the name, so it must be mended
// even if the first has the name again by then.
void enter_replacements(const Survey& survey, const SinkConfig& log, SinkRecord& record) {
  for (const SurveyedTable& table : survey.tables) {
    const auto copy = record.tables.find(table.shape->name);
    if (gets_table(log, table) && copy != record.tables.end() && !copy->second.is_untouched() &&
        copy->second.identity.relation != table.shape->relation)
      copy->second.new_drift =
          worse(copy->second.new_drift, Drift{"was replaced for a while", Removal::Everywhere});
  }
}

// A log also gets the changes of a table that came and went before it had a copy of that name. The
// record has it told to forget them, before it is given another table's rows under the name.
void enter_strangers(const Survey& survey, const SinkConfig& log, SinkRecord& record) {
  for (const SurveyedTable& table : survey.tables) {
    const bool had_other_rows = table.drift && table.drift->removal >= Removal::Everywhere;
    if (record.lane.epoch && gets_changes(log, table) && !table.former_name &&
        (table.gone_at || had_other_rows))
      record.tables.try_emplace(table.shape->name, CopyRecord{.state = CopyRecord::LeftOut{}});
  }
}

void enter_drift(const StartFacts& facts, State& state, PlanNews& news) {
  for (const SinkConfig& sink : facts.lanes) {
    if (sink.sink->capabilities().mirrors_tables) continue;
    enter_replacements(facts.survey, sink, state.sinks.at(sink.name));
    enter_strangers(facts.survey, sink, state.sinks.at(sink.name));
  }
  for (const SurveyedTable& table : facts.survey.tables) {
    for (auto& [name, sink] : state.sinks) {
      if (!table.drift) continue;
      auto copy = sink.tables.find(table.shape->name);
      // Its unread changes will go under the new name, though the drift may have outdated them.
      if (copy == sink.tables.end() && table.former_name)
        copy = sink.tables.find(*table.former_name);
      if (copy != sink.tables.end())
        copy->second.new_drift = worse(copy->second.new_drift, table.drift);
    }
  }
  for (const TableName& name : facts.survey.dropped) {
    const std::string what = fmt::format(
        "drift: {} has been dropped or renamed, and the sinks keep its rows", name.text());
    if (facts.config.source.on_drift == OnDrift::Stop)
      throw StopError{
          what, R"(remove them yourself, and run once with on_drift = "warn" under [source])"};
    news.warnings.push_back(what);
    news.drifted.insert(name);
  }
}

// A sink under a new name is the one that wrote to its destination before.
void follow_renames(const StartFacts& facts, State& state, PlanNews& news) {
  for (const SinkConfig& sink : facts.lanes) {
    if (state.sinks.contains(sink.name)) continue;
    const auto earlier = std::ranges::find_if(state.sinks, [&](const auto& entry) {
      return entry.second.lane.destination == destination_digest(sink) &&
             !is_configured(facts, entry.first);
    });
    if (earlier == state.sinks.end()) continue;
    news.warnings.push_back(
        fmt::format("sink {} goes on where sink {} was", sink.name, earlier->first));
    news.former_names[sink.name] = earlier->first;
    auto record = state.sinks.extract(earlier);
    record.key() = sink.name;
    state.sinks.insert(std::move(record));
  }
}

// A sink that follows DDL takes a renamed table's copy along, unless another's is in the way.
void follow_renamed_tables(const Survey& survey, const SinkConfig& sink, SinkRecord& record) {
  const SinkCapabilities can = sink.sink->capabilities();
  std::map<TableName, TableName> moves;
  for (const SurveyedTable& table : survey.tables) {
    const auto copy = table.former_name && gets_table(sink, table)
                          ? record.tables.find(*table.former_name)
                          : record.tables.end();
    if (copy == record.tables.end() || !can.mirrors_tables ||
        copy->second.identity.relation != table.shape->relation)
      continue;
    copy->second.was_renamed = !can.follows_ddl;
    if (can.follows_ddl) moves[copy->first] = table.shape->name;
  }
  const auto is_blocked = [&](const auto& move) {
    return record.tables.contains(move.second) && !moves.contains(move.second);
  };
  while (std::erase_if(moves, is_blocked) > 0) {
  }
  std::map<TableName, CopyRecord> moved;
  for (const auto& [from, to] : moves) moved[to] = std::move(record.tables.extract(from).mapped());
  record.tables.merge(moved);
}

// A new sink starts where the others have come to, not where the slowest is.
void enrol(const StartFacts& facts, const SinkConfig& sink, Break at_birth, State& state) {
  std::optional<Lsn> front = state.released ? std::optional{state.released->offset} : std::nullopt;
  for (const auto& other : state.sinks) front = std::max(front, other.second.lane.cursor);
  const auto [entry, is_new] = state.sinks.try_emplace(sink.name);
  LaneRecord& lane = entry->second.lane;
  if (is_new) lane = {.stream_break = at_birth, .cursor = front};
  // Only its lane can find out better.
  if (!lane.epoch) lane.can_be_rebuilt = sink.sink->capabilities().mirrors_tables;
  lane.destination = destination_digest(sink);
  lane.removed_at.reset();
  std::set<TableName> followed;
  for (const SurveyedTable& table : facts.survey.tables) {
    if (gets_table(sink, table)) followed.insert(table.shape->name);
  }
  leave_out_others(followed, entry->second);
  std::erase_if(entry->second.unheld,
                [&](const TableProblem& problem) { return !followed.contains(problem.table); });
}

// A successor would not have the journal, and a sink that has had nothing has missed nothing.
void retire(const StartFacts& facts, const std::string& name, SinkRecord& sink, PlanNews& news) {
  LaneRecord& lane = sink.lane;
  std::set<TableName> captured;
  for (const SurveyedTable& table : facts.survey.tables) captured.insert(table.shape->name);
  leave_out_others(captured, sink);
  sink.unheld.clear();
  if (lane.can_be_rebuilt || lane.destination.empty() || !lane.epoch || facts.config.state_table)
    lane.cursor.reset();
  if (!lane.cursor || lane.removed_at) return;
  lane.removed_at = facts.now;
  news.warnings.push_back(fmt::format(
      "sink {0} has left the config, and the journal keeps its changes in case it comes back. To "
      "free that space, run `tidemark forget --sink {0}`",
      name));
}

void enter_table_problems(const StartFacts& facts, State& state, PlanNews& news) {
  state.table_problems = facts.survey.problems;
  for (const TableProblem& problem : inheritance_problems(facts.config.sinks, facts.survey)) {
    state.table_problems.push_back(problem);
    if (!problem.is_followed) news.warnings.push_back(problem.cause + ". Fix: " + problem.fix);
  }
}

PlanNews plan_lanes_born_at(Break at_birth, const StartFacts& facts, State& state) {
  PlanNews news;
  if (!is_configured(facts, OutboxCleaner::kName)) state.sinks.erase(OutboxCleaner::kName);
  enter_table_problems(facts, state, news);
  follow_renames(facts, state, news);
  for (const SinkConfig& sink : facts.lanes) enrol(facts, sink, at_birth, state);
  for (auto& [name, sink] : state.sinks) {
    if (!is_configured(facts, name)) retire(facts, name, sink, news);
  }
  return news;
}

}  // namespace

void leave_out_others(const std::set<TableName>& followed, SinkRecord& sink) {
  std::erase_if(sink.tables, [&](const auto& entry) {
    return !followed.contains(entry.first) && entry.second.is_untouched();
  });
  for (auto& [name, copy] : sink.tables) {
    if (!followed.contains(name)) copy.state = CopyRecord::LeftOut{copy.is_incomplete()};
  }
}

PlanNews plan_lanes(const StartFacts& facts, State& state) {
  return plan_lanes_born_at(state.released ? Break::None : Break::NewStream, facts, state);
}

PlanNews plan_start(const StartFacts& facts, State& state) {
  const Survey& survey = facts.survey;
  const bool is_new = state.source.empty();
  const std::optional<Checkpoint> kept = facts.gap ? std::nullopt : survey.kept_from;
  if (facts.gap || is_new) begin_epoch(facts, state);
  state.source = survey.record;
  state.outlives_failover = survey.outlives_failover;
  for (const SinkConfig& sink : facts.lanes) {
    if (state.sinks.contains(sink.name))
      follow_renamed_tables(survey, sink, state.sinks.at(sink.name));
  }
  if (kept && state.released) state.released->bookmark = kept->bookmark;
  state.last_read = kept ? survey.last_read : std::nullopt;

  Break at_birth = kept ? Break::None : Break::NewStream;
  if (kept && is_new) at_birth = Break::TakenOver;
  PlanNews news = plan_lanes_born_at(at_birth, facts, state);
  if (kept && !state.released) enter_stream(*kept, state);
  enter_drift(facts, state, news);
  for (auto& [name, sink] : state.sinks) {
    std::optional<Lsn>& shared = sink.lane.shared_history;
    if (facts.is_first && kept && sink.lane.epoch && sink.lane.stream_break != Break::Gap)
      shared = std::min(shared.value_or(Lsn::never()), survey.shared_history);
  }
  if (facts.gap)
    news.warnings.push_back(fmt::format("gap in the change stream: {}; loading again", *facts.gap));
  if (kept && is_new) {
    news.warnings.push_back(
        fmt::format("slot {} exists and there is no state; taking it over at {}",
                    facts.config.source.slot, kept->offset.text()));
  }
  return news;
}

void enter_stream(const Checkpoint& start, State& state) {
  state.released = start;
  for (auto& [name, sink] : state.sinks) {
    if (sink.lane.stream_break != Break::None) sink.lane.cursor = start.offset;
  }
}

}  // namespace tidemark
