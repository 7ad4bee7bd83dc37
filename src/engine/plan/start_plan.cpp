#include "engine/plan/start_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "engine/plan/lane_plan.h"

namespace tidemark {
namespace {

// The furthest point in the server's history that anything of ours depends on.
Lsn furthest_seen(const StartFacts& facts, const State& state) {
  Lsn furthest = std::max(state.offered, facts.sent_through).value_or(Lsn{});
  for (const auto& [sink_name, sink] : state.sinks) {
    for (const auto& [name, table] : sink.tables) {
      furthest = std::max(furthest, table.loaded_at.value_or(Lsn{}));
    }
  }
  for (const SinkFacts& sink : facts.sinks) {
    furthest = std::max(furthest, held_position(sink, state.epoch).value_or(Position{}).commit_lsn);
  }
  return furthest;
}

std::optional<std::string> find_other_history(const StartFacts& facts, const State& state) {
  if (state.server != facts.server) {
    return fmt::format(
        "the state belongs to another server or database (system {}, database OID {}) than the "
        "source (system {}, database OID {})",
        state.server.system_id, state.server.database, facts.server.system_id,
        facts.server.database);
  }
  const Lsn furthest = furthest_seen(facts, state);
  if (facts.wal_end < furthest) {
    return fmt::format("the server was restored: its WAL ends at {}, and the sinks have seen {}",
                       facts.wal_end.text(), furthest.text());
  }
  if (state.timeline != facts.timeline.id) {
    const auto fork = facts.timeline.forks.find(state.timeline);
    if (fork == facts.timeline.forks.end() || fork->second < furthest) {
      return fmt::format(
          "the server was restored or promoted: its timeline {} lacks changes up to {} that the "
          "sinks have seen on timeline {}",
          facts.timeline.id, furthest.text(), state.timeline);
    }
    // A sink is sent changes before they are offered, and only some sinks can say which.
    const auto stores_position = [](const SinkFacts& sink) {
      return sink.capabilities.stores_position;
    };
    if (facts.slot && !state.guarded && !facts.sent_through &&
        !std::ranges::all_of(facts.sinks, stores_position)) {
      return fmt::format(
          "the server was promoted at {}, and the sinks may have seen changes beyond that (see "
          "synchronized_standby_slots)",
          fork->second.text());
    }
  }
  return std::nullopt;
}

std::optional<std::string> find_slot_gap(const StartFacts& facts) {
  const State* const state = facts.state ? &*facts.state : nullptr;
  const bool had_slot = state != nullptr && state->offered;
  if (had_slot && state->slot != facts.slot_name) {
    return fmt::format("the pipeline has been reading slot {}, and the config now names {}",
                       state->slot, facts.slot_name);
  }
  if (!facts.slot) {
    if (!had_slot) return std::nullopt;
    return fmt::format("slot {} is gone, and with it the changes since {}", facts.slot_name,
                       state->offered->text());
  }
  if (facts.slot->invalidated) {
    return fmt::format(
        "the server invalidated slot {} and removed WAL that it needed (see "
        "max_slot_wal_keep_size)",
        facts.slot_name);
  }
  if (had_slot && facts.slot->confirmed > *state->offered) {
    return fmt::format(
        "slot {} stands at {}, beyond the {} that was ever confirmed from here, so it was "
        "recreated, or advanced by someone else",
        facts.slot_name, facts.slot->confirmed.text(), state->offered->text());
  }
  if (facts.publication_is_new || (state != nullptr && state->publication != facts.publication)) {
    return fmt::format(
        "the publication is missing or was replaced, and slot {} cannot be read through a "
        "publication that is younger than its changes",
        facts.slot_name);
  }
  return std::nullopt;
}

Epoch next_epoch(const StartFacts& facts) {
  std::uint64_t highest = facts.state ? facts.state->epoch.number : 0;
  for (const SinkFacts& sink : facts.sinks) {
    if (sink.status.epoch) highest = std::max(highest, sink.status.epoch->number);
  }
  return {highest + 1, facts.fresh_id};
}

void report_dropped_tables(const StartFacts& facts, StartPlan& plan) {
  for (const TableName& name : facts.dropped) {
    const std::string what = fmt::format(
        "drift: {} has been dropped or renamed, and the sinks keep its rows", name.text());
    if (facts.on_drift == OnDrift::Stop)
      throw StopError{
          what, R"(remove them yourself, and run once with on_drift = "warn" under [source])"};
    plan.warnings.push_back(what);
    plan.drifted.insert(name);
  }
}

void note_layouts(const StartFacts& facts, State& state) {
  state.layouts.clear();
  for (const TableFacts& table : facts.tables) {
    if (table.layout.oid != 0) state.layouts[table.name] = table.layout;
  }
}

}  // namespace

std::optional<std::string> find_gap(const StartFacts& facts) {
  if (facts.state) {
    if (auto gap = find_other_history(facts, *facts.state)) return gap;
  }
  if (auto gap = find_slot_gap(facts)) return gap;
  return facts.known_gap;
}

StartPlan plan_start(const StartFacts& facts) {
  const std::optional<std::string> gap = find_gap(facts);
  if (gap && facts.on_gap == OnGap::Stop) throw GapError{*gap};

  StartPlan plan{.drop_slot = gap && facts.slot,
                 .create_slot = gap || !facts.slot,
                 .state = facts.state.value_or(State{})};
  State& state = plan.state;
  if (gap || !facts.state) state.epoch = next_epoch(facts);
  state.server = facts.server;
  state.timeline = facts.timeline.id;
  state.guarded = facts.guarded;
  state.slot = facts.slot_name;
  state.publication = facts.publication;

  if (gap) {
    plan.warnings.push_back(fmt::format("gap in the change stream: {}; loading again", *gap));
    state.offered.reset();
  } else if (facts.slot && !state.offered) {
    state.offered = facts.slot->confirmed;
    if (!facts.state) {
      plan.warnings.push_back(
          fmt::format("slot {} exists and there is no state; taking it over at {}", facts.slot_name,
                      facts.slot->confirmed.text()));
    }
  }

  plan_sinks(facts, gap.has_value(), plan);
  report_dropped_tables(facts, plan);
  note_layouts(facts, state);
  return plan;
}

std::set<TableId> tables_to_read(const StartFacts& facts, const StartPlan& plan) {
  std::set<TableId> tables;
  for (const PlannedLoad& load : plan.loads) tables.insert(load.table);
  for (const auto& [name, sink] : plan.state.sinks) {
    for (TableId id = 0; id < facts.tables.size(); ++id) {
      const auto record = sink.tables.find(facts.tables[id].name);
      if (record != sink.tables.end() && record->second.backfill &&
          record->second.backfill->required)
        tables.insert(id);
    }
  }
  return tables;
}

TableRecord& table_record(State& state, const StartFacts& facts, std::size_t sink, TableId table) {
  return state.sinks[facts.sinks[sink].name].tables[facts.tables[table].name];
}

void begin_loads(State& state, const StartFacts& facts, const std::vector<PlannedLoad>& loads,
                 Lsn snapshot_point) {
  for (const PlannedLoad& load : loads) {
    TableRecord& record = table_record(state, facts, load.sink, load.table);
    if (!load.resumes) record = new_record(facts, load.sink, load.table);
    record.load_due = true;
    const auto& places = facts.sinks[load.sink].status.tables;
    record.shared = places.contains(load.table) && places.at(load.table).shared;
    if (!load.replace && facts.sinks[load.sink].keyed_tables.contains(load.table))
      record.partial = PartialLoad{snapshot_point};
  }
}

void advance_load(State& state, const StartFacts& facts, const std::vector<PlannedLoad>& loads,
                  TableId table, const PartialLoad& partial, Position mark) {
  for (const PlannedLoad& load : loads) {
    if (load.table != table) continue;
    TableRecord& record = table_record(state, facts, load.sink, table);
    record.partial = partial;
    if (load.resumes) record.partial->point = load.resumes->point;
    record.mark = mark;
  }
}

void finish_load(State& state, const StartFacts& facts, const std::vector<PlannedLoad>& loads,
                 TableId table, Lsn snapshot_point) {
  for (const PlannedLoad& load : loads) {
    if (load.table != table) continue;
    TableRecord& record = table_record(state, facts, load.sink, table);
    record.load_due = false;
    record.drift.clear();
    record.drift_left_rows = false;
    record.partial.reset();
    record.loaded_at = load.resumes ? load.resumes->point : snapshot_point;
    if (load.resumes) record.mend_below = snapshot_point;
  }
}

std::vector<Route> plan_routes(const StartFacts& facts, const StartPlan& plan, Lsn snapshot_point) {
  std::vector<Route> routes;
  for (const SinkFacts& sink : facts.sinks) {
    Route route{.tables = std::vector<TableRoute>(facts.tables.size()),
                .messages = sink.wants_messages && sink.capabilities.carries_messages,
                .held = held_position(sink, plan.state.epoch)};
    for (const TableId id : sink.tables) route.tables[id].streamed = true;
    if (const auto record = plan.state.sinks.find(sink.name); record != plan.state.sinks.end()) {
      for (const TableId id : sink.tables) {
        const auto table = record->second.tables.find(facts.tables[id].name);
        if (table == record->second.tables.end()) continue;
        route.tables[id].skip_below =
            std::max(table->second.loaded_at.value_or(Lsn{}), table->second.settled_below);
        route.tables[id].mend_below = table->second.mend_below;
      }
    }
    routes.push_back(std::move(route));
  }
  for (const PlannedLoad& load : plan.loads) {
    routes[load.sink].tables[load.table] = {
        .streamed = true,
        .loaded = true,
        .replaced = load.replace && !load.resumes,
        .skip_below = load.resumes ? load.resumes->point : snapshot_point,
        .mend_below = load.resumes ? snapshot_point : Lsn{}};
  }
  return routes;
}

}  // namespace tidemark
