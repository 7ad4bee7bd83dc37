#include "pipeline/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "pipeline/shape_rule.h"

namespace tidemark {
namespace {

using Contents = SinkStatus::Contents;

std::optional<Position> held_position(const SinkFacts& sink, const Epoch& epoch) {
  if (!sink.capabilities.stores_position || sink.status.epoch != epoch) return std::nullopt;
  return sink.status.position;
}

// The furthest point in the server's history that anything of ours depends on.
Lsn furthest_seen(const StartFacts& facts, const State& state) {
  Lsn furthest = state.offered.value_or(Lsn{});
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

std::optional<std::string> find_gap(const StartFacts& facts) {
  if (facts.state) {
    if (auto gap = find_other_history(facts, *facts.state)) return gap;
  }
  if (auto gap = find_slot_gap(facts)) return gap;
  return facts.known_gap;
}

Epoch next_epoch(const StartFacts& facts) {
  std::uint64_t highest = facts.state ? facts.state->epoch.number : 0;
  for (const SinkFacts& sink : facts.sinks) {
    if (sink.status.epoch) highest = std::max(highest, sink.status.epoch->number);
  }
  return {highest + 1, facts.unused_epoch_id};
}

bool kept_its_data(const SinkFacts& sink, const SinkRecord& record, const Epoch& epoch) {
  if (record.incarnation != sink.status.incarnation) return false;
  if (!sink.capabilities.stores_position) return true;
  // It has only now been told to store positions.
  if (!sink.status.epoch && !record.position) return true;
  return sink.status.epoch == epoch && sink.status.position >= record.position;
}

bool holds_anything(const SinkRecord& record) {
  return record.position || std::ranges::any_of(record.tables, [](const auto& entry) {
           return entry.second.loaded_at.has_value();
         });
}

// Whatever the stream does not follow goes stale, and is loaded again should it come back.
void forget_loads_not_followed(const StartFacts& facts, State& state) {
  std::map<std::string, std::set<TableName>> followed;
  for (const SinkFacts& sink : facts.sinks) {
    for (const TableId id : sink.tables) followed[sink.name].insert(facts.tables[id].name);
  }
  for (auto& [sink_name, sink] : state.sinks) {
    for (auto& [name, table] : sink.tables) {
      if (followed[sink_name].contains(name)) continue;
      table.loaded_at.reset();
      table.left_out = true;
    }
  }
}

template <typename T>
T for_table(const std::map<TableId, T>& all, TableId table) {
  return all.contains(table) ? all.at(table) : T{};
}

TableRecord new_record(const StartFacts& facts, std::size_t index, TableId table) {
  const SinkFacts& sink = facts.sinks[index];
  const ShapeFacts shape = for_table(sink.shapes, table);
  // A log keeps what it was sent, but a mirror must not go on showing a column that is now hidden.
  const std::string rules = sink.capabilities.mirrors_tables ? shape.rules : "";
  return {
      .oid = facts.tables[table].oid,
      .listing = facts.tables[table].listing,
      .rename = for_table(sink.renames, table),
      .variant = for_table(sink.status.tables, table).variant + facts.tables[table].variant + rules,
      .rules = shape.rules,
      .hidden = shape.hidden};
}

void refuse_renamed_secret(const SinkFacts& sink, const TableFacts& table, TableId id,
                           const TableRecord& before) {
  const ShapeFacts shape = for_table(sink.shapes, id);
  if (before.oid != table.oid || before.rules != shape.rules) return;
  for (const int number : before.hidden) {
    if (!shape.shown.contains(number)) continue;
    throw StopError{
        fmt::format("sink {}: column {} of {} was excluded or masked under another name", sink.name,
                    display_identifier(shape.shown.at(number)), table.name.text()),
        kRenamedSecretFix};
  }
}

bool lost_its_rows(const SinkFacts& sink, TableId id, const TableRecord& before) {
  const TableStatus there = for_table(sink.status.tables, id);
  return there.lost || (sink.capabilities.records_loads && before.loaded_at &&
                        there.loaded_at != before.loaded_at);
}

// Why the rows that a record describes do not lead on to today's stream.
std::optional<std::string_view> find_break(const TableRecord& then, const TableRecord& now) {
  if (then.oid != now.oid) return "was replaced";
  if (then.listing != now.listing) return "was affected by a change to the publication";
  if (then.rename != now.rename) return "has another destination";
  if (then.variant != now.variant) return "is to be written in another form or place";
  if (then.left_out) return "was left out for a while";
  return std::nullopt;
}

class SinkPlanner {
 public:
  SinkPlanner(const StartFacts& facts, StartPlan& plan, bool after_gap)
      : facts_{facts}, plan_{plan}, after_gap_{after_gap} {}

  void plan(std::size_t index) {
    const SinkFacts& sink = facts_.sinks[index];
    const auto [entry, is_new] = plan_.state.sinks.try_emplace(sink.name);
    SinkRecord& record = entry->second;
    const bool intact = !is_new && !after_gap_ && kept_its_data(sink, record, plan_.state.epoch);
    if (!intact) {
      const bool must_refill = !is_new && sink.capabilities.mirrors_tables;
      if (!after_gap_ && (must_refill || holds_anything(record))) {
        warn(
            fmt::format("sink {} has lost data that it held, or is another destination", sink.name),
            must_refill);
      }
      for (auto& [name, table] : record.tables) {
        table.loaded_at.reset();
        table.load_due = table.load_due || must_refill;
      }
      record.incarnation = sink.status.incarnation;
      record.position = held_position(sink, plan_.state.epoch);
    }
    // A slot that we have no record of may have fed this sink before.
    const bool holds_unrecorded_rows =
        !intact &&
        (sink.status.contents == Contents::NotEmpty || (is_new && known_by_another_name(sink)) ||
         (sink.status.contents == Contents::Unknown && !facts_.state && facts_.slot));
    for (const TableId table : sink.tables)
      plan_table(index, table, record, {intact, holds_unrecorded_rows});
  }

 private:
  struct Condition {
    bool intact;
    bool holds_unrecorded_rows;
  };

  [[nodiscard]] bool known_by_another_name(const SinkFacts& sink) const {
    return facts_.state && std::ranges::any_of(facts_.state->sinks, [&](const auto& entry) {
             return entry.second.incarnation == sink.status.incarnation;
           });
  }

  void plan_table(std::size_t sink, TableId id, SinkRecord& record, Condition condition) {
    const TableFacts& table = facts_.tables[id];
    const bool recorded = record.tables.contains(table.name);
    TableRecord entry = new_record(facts_, sink, id);
    if (recorded) {
      const TableRecord& before = record.tables[table.name];
      entry.load_due = before.load_due;
      refuse_renamed_secret(facts_.sinks[sink], table, id, before);
      const auto reason = find_break(before, entry);
      // Whatever `snapshot` says: a column that is now hidden must go.
      if (before.rules != entry.rules && facts_.sinks[sink].capabilities.mirrors_tables)
        entry.load_due = true;
      if (!reason && condition.intact && lost_its_rows(facts_.sinks[sink], id, before)) {
        const bool must_refill = facts_.sinks[sink].capabilities.mirrors_tables;
        if (!before.load_due)
          warn(fmt::format("sink {} has lost rows of {}", facts_.sinks[sink].name,
                           table.name.text()),
               must_refill);
        entry.load_due = entry.load_due || must_refill;
      } else if (!reason) {
        entry.loaded_at = before.loaded_at;
      } else if (!after_gap_) {
        warn(fmt::format("sink {}: {} {}", facts_.sinks[sink].name, table.name.text(), *reason));
      }
    }

    const bool replace = recorded || condition.holds_unrecorded_rows;
    entry.load_due = entry.load_due || after_gap_ ||
                     (facts_.snapshot == SnapshotMode::Initial && !entry.loaded_at) ||
                     (facts_.snapshot == SnapshotMode::WithNewSlot && plan_.create_slot);
    if (entry.load_due) plan_.loads.push_back({sink, id, replace});
    // A first load is recorded only when it starts: until then the sink holds nothing to replace.
    const bool first_load_would_be_planned_again =
        entry.load_due && !replace && facts_.snapshot == SnapshotMode::Initial;
    if (!first_load_would_be_planned_again) record.tables[table.name] = entry;
  }

  void warn(const std::string& what, bool loads_anyway = false) {
    plan_.warnings.push_back(what +
                             (loads_anyway || facts_.snapshot == SnapshotMode::Initial
                                  ? "; loading again"
                                  : "; not loading again, because snapshot is not \"initial\""));
  }

  const StartFacts& facts_;
  StartPlan& plan_;
  bool after_gap_;
};

}  // namespace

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

  forget_loads_not_followed(facts, state);
  SinkPlanner planner{facts, plan, gap.has_value()};
  for (std::size_t sink = 0; sink < facts.sinks.size(); ++sink) planner.plan(sink);
  return plan;
}

void begin_loads(State& state, const StartFacts& facts, const std::vector<PlannedLoad>& loads) {
  for (const PlannedLoad& load : loads) {
    TableRecord& record =
        state.sinks[facts.sinks[load.sink].name].tables[facts.tables[load.table].name];
    record = new_record(facts, load.sink, load.table);
    record.load_due = true;
  }
}

void finish_load(State& state, const StartFacts& facts, const std::vector<PlannedLoad>& loads,
                 TableId table, Lsn snapshot_point) {
  for (const PlannedLoad& load : loads) {
    if (load.table != table) continue;
    TableRecord& record = state.sinks[facts.sinks[load.sink].name].tables[facts.tables[table].name];
    record.load_due = false;
    record.loaded_at = snapshot_point;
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
        route.tables[id].skip_below = table->second.loaded_at.value_or(Lsn{});
      }
    }
    routes.push_back(std::move(route));
  }
  for (const PlannedLoad& load : plan.loads) {
    routes[load.sink].tables[load.table] = {
        .streamed = true, .loaded = true, .replaced = load.replace, .skip_below = snapshot_point};
  }
  return routes;
}

}  // namespace tidemark
