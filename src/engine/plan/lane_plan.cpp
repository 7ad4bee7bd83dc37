#include "engine/plan/lane_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "sinks/sink.h"

namespace tidemark {
namespace {

using Contents = SinkStatus::Contents;
using Removal = Backfill::Removal;

template <typename T>
T for_table(const std::map<TableId, T>& all, TableId table) {
  return all.contains(table) ? all.at(table) : T{};
}

// A log that keeps its position apart from its records can lose the one and still have the other.
bool lost_only_its_position(const SinkFacts& sink, const SinkRecord& record) {
  return sink.capabilities.stores_position && !sink.capabilities.mirrors_tables &&
         record.position && !sink.status.epoch && sink.status.contents == Contents::Unknown;
}

bool kept_its_data(const SinkFacts& sink, const SinkRecord& record, const Epoch& epoch) {
  if (record.incarnation != sink.status.incarnation) return false;
  if (!sink.capabilities.stores_position || lost_only_its_position(sink, record)) return true;
  // It has only now been told to store positions.
  if (!sink.status.epoch && !record.position) return true;
  return sink.status.epoch == epoch && sink.status.position >= record.position;
}

bool holds_anything(const SinkRecord& record) {
  return record.position || std::ranges::any_of(record.tables, [](const auto& entry) {
           return entry.second.loaded_at.has_value();
         });
}

// What was sent so far no longer counts.
void start_over(TableRecord& record) {
  record.load_due = record.load_due || (record.backfill && record.backfill->must_finish());
  record.loaded_at.reset();
  record.partial.reset();
  record.backfill.reset();
  record.mark.reset();
  record.settled_below = record.mend_below = {};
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
      start_over(table);
      table.left_out = true;
    }
  }
}

// Why the rows that a record describes do not lead on to today's stream.
struct Break {
  std::string_view reason;
  bool is_drift = false;
};

std::optional<Break> find_break(const TableRecord& then, const TableRecord& now) {
  if (then.oid != now.oid) return Break{"was replaced", !then.left_out};
  if (then.listing != now.listing)
    return Break{"was affected by a change to the publication", !then.left_out};
  if (then.rename != now.rename) return Break{"has another destination"};
  if (then.variant != now.variant) return Break{"is to be written in another form or place"};
  if (then.left_out) return Break{"was left out for a while"};
  return std::nullopt;
}

class SinkPlanner {
 public:
  SinkPlanner(const StartFacts& facts, StartPlan& plan, bool after_gap, std::size_t index)
      : facts_{facts},
        plan_{plan},
        after_gap_{after_gap},
        index_{index},
        sink_{facts.sinks[index]} {}

  void plan() {
    const auto [entry, is_new] = plan_.state.sinks.try_emplace(sink_.name);
    SinkRecord& record = entry->second;
    intact_ = !is_new && !after_gap_ && kept_its_data(sink_, record, plan_.state.epoch);
    if (intact_ && lost_only_its_position(sink_, record)) {
      plan_.warnings.push_back(fmt::format(
          "sink {} has lost its position, so changes that were not confirmed may repeat",
          sink_.name));
      record.position.reset();
    }
    if (!intact_) {
      const bool must_refill = !is_new && mirrors();
      if (!after_gap_ && (must_refill || holds_anything(record))) {
        warn(fmt::format("sink {} has lost data that it held, or is another destination",
                         sink_.name),
             must_refill);
      }
      for (auto& [name, table] : record.tables) {
        start_over(table);
        table.load_due = table.load_due || must_refill;
      }
      record.incarnation = sink_.status.incarnation;
      record.position = held_position(sink_, plan_.state.epoch);
    }
    // A slot that we have no record of may have fed this sink before.
    holds_unrecorded_rows_ =
        !intact_ &&
        (sink_.status.contents == Contents::NotEmpty || (is_new && known_by_another_name()) ||
         (sink_.status.contents == Contents::Unknown && !facts_.state && facts_.slot));
    for (const TableId table : sink_.tables) plan_table(table, record);
  }

 private:
  [[nodiscard]] bool mirrors() const { return sink_.capabilities.mirrors_tables; }
  [[nodiscard]] bool loads_everything() const {
    return facts_.snapshot == SnapshotMode::Initial || facts_.snapshot == SnapshotMode::Online;
  }
  [[nodiscard]] bool by_key(TableId id) const { return sink_.keyed_tables.contains(id); }

  [[nodiscard]] bool known_by_another_name() const {
    return facts_.state && std::ranges::any_of(facts_.state->sinks, [&](const auto& entry) {
             return entry.second.incarnation == sink_.status.incarnation;
           });
  }

  void plan_table(TableId id, SinkRecord& record) {
    const TableFacts& table = facts_.tables[id];
    const bool recorded = record.tables.contains(table.name);
    TableRecord entry =
        recorded ? carry_on(id, record.tables[table.name]) : new_record(facts_, index_, id);
    entry.shared = for_table(sink_.status.tables, id).shared;
    const bool replace = recorded || holds_unrecorded_rows_;
    const bool is_on_its_way = entry.backfill && entry.backfill->required;
    entry.load_due = entry.load_due || after_gap_ ||
                     (loads_everything() && !entry.loaded_at && !is_on_its_way) ||
                     (facts_.snapshot == SnapshotMode::WithNewSlot && plan_.create_slot);
    const bool is_added = !recorded && !plan_.create_slot && has_streamed();
    if (entry.load_due && by_key(id) && !entry.partial &&
        (is_added || facts_.snapshot == SnapshotMode::Online)) {
      entry.load_due = false;
      entry.backfill = Backfill{.id = facts_.fresh_id,
                                .required = true,
                                .removal = replace ? Removal::Truncate : Removal::None};
    }
    if (entry.load_due) {
      entry.backfill.reset();
      if (replace && !entry.partial) refuse_to_empty_if_shared(id);
      plan_.loads.push_back({index_, id, replace, entry.partial});
    }
    // A first load is recorded only when it starts: until then the sink holds nothing to replace.
    const bool first_load_would_be_planned_again = entry.load_due && !replace && loads_everything();
    if (!first_load_would_be_planned_again) record.tables[table.name] = entry;
  }

  // Before anything is changed. Whether a place that was lost must be emptied is for the sink to
  // say.
  void refuse_to_empty_if_shared(TableId id) const {
    const TableStatus there = for_table(sink_.status.tables, id);
    if (!there.shared || there.lost || !by_key(id) || !(intact_ || after_gap_)) return;
    throw shared_destination(facts_.tables[id].name, "its place in sink " + sink_.name,
                             "it must be loaded again, and others' rows cannot be told from ours");
  }

  [[nodiscard]] bool has_streamed() const {
    return facts_.state && std::ranges::any_of(facts_.state->sinks, [](const auto& sink) {
             return std::ranges::any_of(sink.second.tables, [](const auto& table) {
               return table.second.loaded_at || table.second.backfill;
             });
           });
  }

  // The record of a table that the sink has had before.
  TableRecord carry_on(TableId id, const TableRecord& before) {
    const TableFacts& table = facts_.tables[id];
    const TableRecord now = new_record(facts_, index_, id);
    TableRecord entry = before;
    entry.oid = now.oid;
    entry.listing = now.listing;
    entry.rename = now.rename;
    entry.variant = now.variant;
    entry.rules = now.rules;
    entry.left_out = false;
    if (const auto broken = find_break(before, now)) {
      start_over(entry);
      // Whatever `snapshot` says, a column that is now hidden must go.
      entry.load_due = entry.load_due || (before.rules != now.rules && mirrors()) ||
                       (broken->is_drift && facts_.on_drift == OnDrift::Backfill);
      if (after_gap_) return entry;
      if (broken->is_drift) {
        stop_if_asked(table, broken->reason);
        plan_.drifted.insert(table.name);
        entry.drift = wrong_since_now(broken->reason);
        entry.drift_left_rows = mirrors();
      }
      warn(fmt::format("sink {}: {} {}", sink_.name, table.name.text(), broken->reason),
           entry.load_due);
    } else if (intact_ && !is_lost_log(id) && lost_its_rows(id, before)) {
      if (!before.load_due)
        warn(fmt::format("sink {} has lost rows of {}", sink_.name, table.name.text()), mirrors());
      start_over(entry);
      entry.load_due = entry.load_due || mirrors();
    } else if (intact_ && table.drift && (mirrors() || !table.drift->only_mirrors)) {
      follow_drift(id, *table.drift, entry);
    }
    if (intact_ && is_lost_log(id)) refill_log(id, entry);
    if (!can_resume(id, entry)) entry.partial.reset();
    // A shared table cannot be emptied. All its pages are read again instead, and the replay from
    // the first snapshot's point removes whatever has been deleted since.
    if (!entry.partial && before.partial && intact_ && by_key(id) &&
        for_table(sink_.status.tables, id).shared && !find_break(before, now) &&
        (!table.drift || table.drift->removal == Removal::None)) {
      entry.partial = PartialLoad{before.partial->point};
    }
    return entry;
  }

  [[nodiscard]] bool is_lost_log(TableId id) const {
    return !mirrors() && for_table(sink_.status.tables, id).lost;
  }

  // By a backfill, because a load would stand in for changes that the log is still owed.
  void refill_log(TableId id, TableRecord& entry) {
    entry.partial.reset();
    if (entry.load_due || (loads_everything() && !entry.loaded_at && !entry.backfill)) return;
    const bool refills = by_key(id) && facts_.snapshot != SnapshotMode::Never;
    plan_.warnings.push_back(
        fmt::format("sink {} has lost rows of {}; {}", sink_.name, facts_.tables[id].name.text(),
                    refills ? "reading it again" : "only changes will follow"));
    if (!refills && by_key(id)) entry.drift = "lost its records in the sink";
    if (!refills) return;
    const Removal owed =
        entry.backfill && entry.backfill->required ? entry.backfill->removal : Removal::None;
    entry.backfill = Backfill{.id = facts_.fresh_id, .required = true, .removal = owed};
  }

  void follow_drift(TableId id, const Drift& drift, TableRecord& entry) {
    const TableFacts& table = facts_.tables[id];
    entry.partial.reset();
    if (entry.load_due) return;
    if (!drift.uncertain) stop_if_asked(table, drift.reason);
    const std::string what =
        fmt::format("sink {}: {} {}", sink_.name, table.name.text(), drift.reason);
    const bool mends = facts_.on_drift != OnDrift::Warn && !sink_.outboxes.contains(id);
    plan_.warnings.push_back(what + (mends ? "; reading it again" : "; its copy is left as it is"));
    plan_.drifted.insert(table.name);
    if (!mends && !drift.uncertain) {
      entry.drift = wrong_since_now(drift.reason);
      entry.drift_left_rows |= mirrors() && drift.removal != Removal::None;
    }
    if (!mends) return;
    if (!by_key(id)) {
      start_over(entry);
      entry.load_due = true;
      return;
    }
    const Removal owed =
        entry.backfill && entry.backfill->required ? entry.backfill->removal : Removal::None;
    entry.backfill =
        Backfill{.id = facts_.fresh_id, .required = true, .removal = std::max(drift.removal, owed)};
  }

  // A log stays a true record of what was streamed.
  [[nodiscard]] std::string wrong_since_now(std::string_view reason) const {
    return mirrors() ? fmt::format("{} (noticed at {})", reason, facts_.wal_end.text()) : "";
  }

  void stop_if_asked(const TableFacts& table, std::string_view reason) const {
    if (facts_.on_drift != OnDrift::Stop) return;
    throw StopError{
        fmt::format("drift: {} {}, which the stream does not carry to sink {}", table.name.text(),
                    reason, sink_.name),
        R"(run once with on_drift = "backfill" under [source] to mend the copy, or "warn" to leave it)"};
  }

  [[nodiscard]] bool can_resume(TableId id, const TableRecord& entry) const {
    if (!entry.partial || entry.partial->leaves.empty() || !by_key(id) ||
        for_table(sink_.status.tables, id).needs_order)
      return false;
    const auto& leaves = facts_.tables[id].layout.leaves;
    return std::ranges::all_of(entry.partial->leaves, [&](const auto& leaf) {
      return leaves.contains(leaf.first) && leaves.at(leaf.first).filenode == leaf.second.filenode;
    });
  }

  [[nodiscard]] bool lost_its_rows(TableId id, const TableRecord& before) const {
    const TableStatus there = for_table(sink_.status.tables, id);
    return there.lost || (sink_.capabilities.records_loads && there.mark < before.mark);
  }

  void warn(const std::string& what, bool loads_anyway) {
    plan_.warnings.push_back(what +
                             (loads_anyway || loads_everything()
                                  ? "; loading again"
                                  : "; not loading again, because snapshot is not \"initial\""));
  }

  const StartFacts& facts_;
  StartPlan& plan_;
  bool after_gap_;
  std::size_t index_;
  const SinkFacts& sink_;
  bool intact_ = false;
  bool holds_unrecorded_rows_ = false;
};

// A table is read once for all its sinks, so it resumes only if they are equally far.
void resume_together(const StartFacts& facts, StartPlan& plan) {
  std::map<TableId, std::optional<PartialLoad>> common;
  for (const PlannedLoad& load : plan.loads) {
    const auto [entry, is_first] = common.emplace(load.table, load.resumes);
    if (!is_first && entry->second != load.resumes) entry->second.reset();
  }
  for (PlannedLoad& load : plan.loads) {
    const bool must_go_on = load.resumes && !common[load.table] &&
                            for_table(facts.sinks[load.sink].status.tables, load.table).shared;
    load.resumes = must_go_on ? PartialLoad{load.resumes->point} : common[load.table];
  }
}

void warn_of_keyless_restarts(const StartFacts& facts, StartPlan& plan) {
  for (const PlannedLoad& load : plan.loads) {
    const TableName& name = facts.tables[load.table].name;
    const SinkFacts& sink = facts.sinks[load.sink];
    if (!facts.state || !facts.state->sinks.contains(sink.name) ||
        sink.keyed_tables.contains(load.table))
      continue;
    const auto& before = facts.state->sinks.at(sink.name).tables;
    if (before.contains(name) && before.at(name).partial) {
      plan.warnings.push_back(
          fmt::format("sink {}: {} has no key to mend rows by, so its load starts over", sink.name,
                      name.text()));
    }
  }
}

}  // namespace

std::optional<Position> held_position(const SinkFacts& sink, const Epoch& epoch) {
  if (!sink.capabilities.stores_position || sink.status.epoch != epoch) return std::nullopt;
  return sink.status.position;
}

TableRecord new_record(const StartFacts& facts, std::size_t sink, TableId table) {
  const SinkFacts& of = facts.sinks[sink];
  const std::string digest = for_table(of.rules, table);
  // A log keeps what it was sent, but a mirror must not go on showing a column that is now hidden.
  const std::string rules = of.capabilities.mirrors_tables ? digest : "";
  return {
      .oid = facts.tables[table].oid,
      .listing = facts.tables[table].listing,
      .rename = for_table(of.renames, table),
      .variant = for_table(of.status.tables, table).variant + facts.tables[table].variant + rules,
      .rules = digest};
}

void plan_sinks(const StartFacts& facts, bool after_gap, StartPlan& plan) {
  forget_loads_not_followed(facts, plan.state);
  for (std::size_t sink = 0; sink < facts.sinks.size(); ++sink)
    SinkPlanner{facts, plan, after_gap, sink}.plan();
  resume_together(facts, plan);
  warn_of_keyless_restarts(facts, plan);
}

}  // namespace tidemark
