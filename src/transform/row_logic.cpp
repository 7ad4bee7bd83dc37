#include "transform/row_logic.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "format/describe_row.h"
#include "os/log.h"
#include "transform/expression_inputs.h"
#include "transform/shaper.h"

namespace tidemark {
namespace {

using Kind = lua::Outcome::Kind;

std::span<Value> copy_of(Row row, Arena& arena) {
  const std::span<Value> copy = arena.make<Value>(row.size());
  std::ranges::copy(row, copy.begin());
  return copy;
}

Event removal(Event event, Arena& arena) {
  std::vector<Value> space;
  event.old_row = event.op == Op::Read ? event.new_row : event.row_before(space);
  if (!space.empty()) event.old_row = copy_of(space, arena);
  event.op = Op::Delete;
  event.new_row = {};
  event.lookup = Lookup::None;
  return event;
}

// Whether the update changes any of the columns. If the replica identity cannot tell, it counts as
// changing them.
bool changes_any(const Event& update, const std::vector<std::size_t>& columns) {
  if (update.lookup != Lookup::None) return true;
  return update.changes(columns) || std::ranges::any_of(columns, [&](std::size_t i) {
           const bool is_told = update.old_row.empty()
                                    ? std::ranges::count(update.table->key, i) > 0
                                    : update.old_row[i].is_known();
           return !is_told && update.new_row[i].is_known();
         });
}

Row only_key(Row row, const ShapePlan& plan, Arena& arena) {
  const std::span<Value> key = arena.make<Value>(row.size());
  std::ranges::fill(key, Value{Value::Kind::Absent});
  for (const auto* const columns : {&plan.shaped->key, &plan.shaped->declared_key}) {
    for (const std::size_t shaped : *columns) {
      const std::size_t column = plan.shaped == plan.source ? shaped : plan.origins[shaped].column;
      key[column] = row[column];
    }
  }
  return key;
}

// No setting brings back what an update lacked, so the fix says what becomes of those in the
// backlog.
std::string fix_for_unjudgeable(const ShapePlan& plan) {
  const bool can_be_redriven =
      plan.watched.empty() && std::ranges::none_of(plan.filters, &Expression::reads_change) &&
      plan.operations.has_all({Op::Read, Op::Insert, Op::Update, Op::Delete, Op::Truncate});
  return fmt::format(
      R"({} so that later updates carry it. For earlier ones, restart with on_reject = "dead_letter" in the sink, or skip each; {})",
      whole_rows_fix(*plan.source),
      can_be_redriven ? "once it has caught up, `tidemark redrive` sends their rows as they are "
                        "then, in place of those updates"
                      : "they then stay in its dead letters, for you to judge and send");
}

RowRefused judged_too_late(const Expression& filter, const Event& event, const ShapePlan& plan,
                           Arena& arena) {
  return {fmt::format("{} needs the document of {}, which the update left out, and it may have "
                      "changed since",
                      filter.setting.place(), describe_row(Shaper::shape(event, plan, arena))),
          fix_for_unjudgeable(plan)};
}

RowRefused unjudgeable(const Expression& expression, std::size_t hole, RowLogic::Recall recalled,
                       const Event& event, const ShapePlan& plan, Arena& arena) {
  return {
      fmt::format("{} needs {} of {}, which the update left out, and the row {} since",
                  expression.setting.place(), display_identifier(event.table->columns[hole].name),
                  describe_row(Shaper::shape(event, plan, arena)),
                  recalled == RowLogic::Recall::Gone ? "has gone" : "may have changed"),
      fix_for_unjudgeable(plan)};
}

Value value_or_absent(const lua::Outcome& outcome) {
  return outcome.kind == Kind::Value ? outcome.value : Value{Value::Kind::Absent};
}

}  // namespace

lua::Sandbox& RowLogic::sandbox() {
  if (!sandbox_) sandbox_ = std::make_unique<lua::Sandbox>();
  return *sandbox_;
}

// For a delete it runs on the old row, and a failure is only a lack: the delete must get through.
lua::Outcome RowLogic::run_on_new(const Expression& expression, const Type& type, Event& event,
                                  const ShapePlan& plan, Arena& arena) {
  const Row old = expression.reads_change ? event.row_before(row_before_) : Row{};
  lua::Outcome outcome;
  while (true) {
    outcome = sandbox().run(expression, type, {plan, event.op, event.keyed_row(), old}, arena);
    if (event.op == Op::Delete)
      return outcome.kind == Kind::Value ? outcome : lua::Outcome{Kind::Lacking};
    if (!outcome.hole || recalled_ != Recall::Filled) break;
    // In a mirror, the event that made a value newer also puts the result right.
    if (!setup_.is_for_mirror) {
      recalled_ = setup_.recall(event, *outcome.hole, arena);
    } else if (!setup_.fill(event, *outcome.hole, arena)) {
      recalled_ = Recall::Gone;
    }
  }
  if (outcome.kind != Kind::Failed) return outcome;
  throw RowRefused{
      fmt::format("{} fails on {}: {}", expression.setting.place(),
                  describe_row(Shaper::shape(event, plan, arena)), sandbox().failure()),
      sandbox().remedy()};
}

RowLogic::Verdict RowLogic::judge_new(Event& event, const ShapePlan& plan, bool by_change,
                                      Arena& arena) {
  Verdict verdict = Verdict::In;
  std::optional<RowRefused> doubt;
  for (const auto& filter : plan.filters) {
    if (filter->reads_change != by_change) continue;
    if (event.lookup == Lookup::Found && !setup_.is_for_mirror &&
        !inputs_beyond_key(*filter, plan).empty()) {
      doubt = judged_too_late(*filter, event, plan, arena);
      continue;
    }
    const lua::Outcome outcome = run_on_new(*filter, lua::condition_type(), event, plan, arena);
    // To send the update could show a row that the filter keeps back, and to drop it could deny a
    // log a change. A mirror needs only the delete that is to come. So does a log where the source
    // never had the row to give.
    if (outcome.hole && !setup_.is_for_mirror && event.lookup != Lookup::Gone)
      doubt = unjudgeable(*filter, *outcome.hole, recalled_, event, plan, arena);
    if (outcome.kind != Kind::Value) {
      verdict = Verdict::Unknown;
    } else if (outcome.value.text() != "t") {
      return Verdict::Out;
    }
  }
  if (doubt) throw RowRefused{*doubt};
  return verdict;
}

// A row that an expression fails on was never sent, unless that was under other expressions. A
// mirror is read again when they change.
RowLogic::Verdict RowLogic::judge_failure(const Expression& expression, const Event& event,
                                          const ShapePlan& plan, Arena& arena) {
  if (setup_.is_for_mirror || !setup_.had_other_rules(event)) return Verdict::Out;
  if (plan.shaped->key.empty()) {
    doubt_of_old_ = RowRefused{
        fmt::format("{} fails on the old row of {}, which earlier rules may have sent: {}",
                    expression.setting.place(), describe_row(Shaper::shape(event, plan, arena)),
                    sandbox().failure()),
        sandbox().remedy()};
  }
  return Verdict::Unknown;
}

RowLogic::Verdict RowLogic::judge_old(const Event& event, const ShapePlan& plan, Arena& arena) {
  const lua::Frame frame{plan, event.op, event.row_before(row_before_)};
  // Without a key, a delete in doubt would show the whole row, and could remove its twin.
  const bool is_keyless = plan.shaped->key.empty();
  Verdict verdict = Verdict::In;
  for (const auto& filter : plan.filters) {
    if (filter->reads_change) continue;
    const lua::Outcome outcome = sandbox().run(*filter, lua::condition_type(), frame, arena);
    if (outcome.kind == Kind::Failed && is_keyless)
      return judge_failure(*filter, event, plan, arena);
    if (outcome.kind != Kind::Value) {
      verdict = Verdict::Unknown;
    } else if (outcome.value.text() != "t") {
      return !is_keyless && setup_.is_being_mended(event) ? Verdict::Unknown : Verdict::Out;
    }
  }
  if (!plan.computes) return verdict;
  for (const ShapePlan::Origin& origin : plan.origins) {
    if (is_keyless && setup_.is_for_mirror && origin.computed &&
        sandbox().run(*origin.computed->value, *origin.computed->type, frame, arena).kind ==
            Kind::Failed)
      return Verdict::Out;
  }
  for (const std::size_t column : routing_columns(plan)) {
    const std::optional<ComputedColumn>& route = plan.origins[column].computed;
    if (route && !route->value->reads_change && value_in(frame, column, arena).kind == Kind::Failed)
      return judge_failure(*route->value, event, plan, arena);
  }
  return verdict;
}

std::vector<std::size_t> RowLogic::routing_columns(const ShapePlan& plan) const {
  std::vector<std::size_t> columns;
  for (const std::string& name : setup_.routing_columns) {
    if (const auto column = plan.shaped->find_routed(name)) columns.push_back(*column);
  }
  return columns;
}

lua::Outcome RowLogic::value_in(const lua::Frame& frame, std::size_t shaped_column, Arena& arena) {
  const ShapePlan& plan = frame.plan;
  if (plan.computes) {
    if (const auto& computed = plan.origins[shaped_column].computed)
      return sandbox().run(*computed->value, *computed->type, frame, arena);
  }
  return {.value = Shaper::shape(frame.row, plan, arena)[shaped_column]};
}

// A log is told no more than the key of a row that it may never have been meant to see.
void RowLogic::withhold_unjudged(Event& event, const ShapePlan& plan, Arena& arena) {
  if (was_ == Verdict::In || event.old_row.empty() || setup_.is_for_mirror ||
      plan.shaped->key.empty())
    return;
  withheld_ = event.old_row;
  event.old_row = only_key(withheld_, plan, arena);
}

// These values may be newer than the event, so it comes after the last expression.
void RowLogic::fill_sent_holes(Event& event, const ShapePlan& plan, Arena& arena) {
  if (!needs_all_values_ || event.op >= Op::Delete) return;
  for (const std::size_t hole : event.unchanged_columns()) {
    const auto sends_it = [hole](const ShapePlan::Origin& origin) {
      return !origin.computed && origin.column == hole;
    };
    if (recalled_ == Recall::Gone ||
        (plan.shaped != plan.source && std::ranges::none_of(plan.origins, sends_it)))
      continue;
    try {
      if (!setup_.fill(event, hole, arena)) recalled_ = Recall::Gone;
    } catch (const RowRefused& error) {
      // The column has gone since, and a sink that needs it will ask. Or a later change has brought
      // a bad value, and is refused in its turn.
      log::write(log::Level::Debug, error.what());
    }
  }
}

// Whether the sink would otherwise keep the row under its old key or on its old route.
bool RowLogic::moves(const Event& update, const ShapePlan& plan, Arena& arena) {
  if (update.old_row.empty()) return false;
  std::vector<std::size_t> columns = routing_columns(plan);
  columns.insert(columns.end(), plan.shaped->key.begin(), plan.shaped->key.end());
  if (plan.shaped == plan.source) return update.changes(columns);
  return std::ranges::any_of(columns, [&](std::size_t column) {
    const ShapePlan::Origin& origin = plan.origins[column];
    if (!origin.computed) return update.changes(std::array{origin.column});
    const auto result_in = [&](Row row) {
      const lua::Outcome outcome = value_in({plan, update.op, row, update.old_row}, column, arena);
      return std::tuple{outcome.kind, outcome.value.kind(), outcome.value.text()};
    };
    return !origin.computed->value->reads_change &&
           result_in(update.old_row) != result_in(update.new_row);
  });
}

std::optional<Event> RowLogic::filter_rows(Event event, const ShapePlan& plan, Arena& arena) {
  const bool is_in = event.op != Op::Delete && judge_new(event, plan, false, arena) == Verdict::In;
  if (event.op == Op::Read || event.op == Op::Insert) {
    if (is_in) return event;
    const bool replaces = event.transaction->is_refresh() && !plan.shaped->key.empty() &&
                          (setup_.is_for_mirror || event.is_read_by_key);
    was_ = Verdict::Unknown;
    return replaces ? std::optional{removal(event, arena)} : std::nullopt;
  }
  was_ = judge_old(event, plan, arena);
  if (doubt_of_old_) throw RowRefused{*doubt_of_old_};
  if (!is_in) return was_ == Verdict::Out ? std::nullopt : std::optional{removal(event, arena)};
  if (was_ == Verdict::In) return event;
  needs_all_values_ = true;
  if (was_ == Verdict::Out) {
    event.op = Op::Insert;
    event.old_row = {};
  }
  return event;
}

std::optional<Event> RowLogic::select(Event event, const ShapePlan& plan, Arena& arena) {
  recalled_ = Recall::Filled;
  needs_all_values_ = false;
  doubt_of_old_.reset();
  was_ = Verdict::In;
  withheld_ = {};
  if (event.op > Op::Delete) return event;
  const Op given = event.op;
  const std::optional<Event> kept = filter_rows(event, plan, arena);
  if (!kept || (kept->op != given && !plan.operations.has(kept->op))) return std::nullopt;
  event = *kept;
  const auto is_changed = [&](const auto& columns) { return changes_any(event, columns); };
  if (event.op == Op::Update && !std::ranges::all_of(plan.watched, is_changed) &&
      !moves(event, plan, arena))
    return std::nullopt;
  if (judge_new(event, plan, true, arena) == Verdict::Out) return std::nullopt;
  withhold_unjudged(event, plan, arena);
  return event;
}

// Of a withheld row the sink also gets its route, and no other route hears of it.
Event RowLogic::shape(Event& event, const ShapePlan& plan, Arena& arena, bool fills_all) {
  needs_all_values_ = needs_all_values_ || fills_all;
  Event shaped = compute(event, plan, arena);
  if (withheld_.empty() || setup_.routing_columns.empty()) return shaped;
  const std::span<Value> old = copy_of(shaped.old_row, arena);
  for (const std::size_t column : routing_columns(plan)) {
    if (old[column].is_known()) continue;
    const lua::Outcome route = value_in({plan, event.op, withheld_, withheld_}, column, arena);
    if (route.kind == Kind::Value) old[column] = route.value;
  }
  shaped.old_row = old;
  return shaped;
}

std::optional<Event> RowLogic::departure(const Event& update, const ShapePlan& plan, Arena& arena) {
  if (update.op != Op::Update || setup_.routing_columns.empty() || !moves(update, plan, arena))
    return std::nullopt;
  was_ = judge_old(update, plan, arena);
  if (was_ == Verdict::Out || doubt_of_old_) return std::nullopt;
  Event event = removal(update, arena);
  withheld_ = {};
  withhold_unjudged(event, plan, arena);
  return shape(event, plan, arena);
}

Event RowLogic::compute(Event& event, const ShapePlan& plan, Arena& arena) {
  if (event.op > Op::Delete || !plan.computes) {
    fill_sent_holes(event, plan, arena);
    return Shaper::shape(event, plan, arena);
  }
  const std::span<Value> computed = arena.make<Value>(plan.origins.size());
  bool lacks_a_value = false;
  for (std::size_t i = 0; i < computed.size(); ++i) {
    const std::optional<ComputedColumn>& column = plan.origins[i].computed;
    if (!column) continue;
    const lua::Outcome outcome = run_on_new(*column->value, *column->type, event, plan, arena);
    if (outcome.hole && recalled_ == Recall::MayBeNewer)
      throw unjudgeable(*column->value, *outcome.hole, recalled_, event, plan, arena);
    computed[i] = value_or_absent(outcome);
    lacks_a_value = lacks_a_value || outcome.kind != Kind::Value;
  }
  // The row has gone, or has moved and is filled then.
  const bool has_no_route = event.lookup == Lookup::Gone && !routing_columns(plan).empty();
  if (lacks_a_value && event.op != Op::Delete && (setup_.is_for_mirror || has_no_route)) {
    if (event.op != Op::Update) event.old_row = event.new_row;
    event = removal(event, arena);
    return Shaper::shape(event, plan, arena);
  }
  fill_sent_holes(event, plan, arena);
  Event shaped = Shaper::without_rows(event, plan);
  Shaper::fill_in(computed, event.keyed_row(), plan, arena);
  (event.op == Op::Delete ? shaped.old_row : shaped.new_row) = computed;
  if (event.op != Op::Update || event.old_row.empty()) return shaped;
  shaped.old_row = compute_old(event, computed, plan, arena);
  return shaped;
}

Row RowLogic::compute_old(const Event& event, Row computed, const ShapePlan& plan, Arena& arena) {
  const std::span<Value> old = arena.make<Value>(plan.origins.size());
  for (std::size_t i = 0; i < old.size(); ++i) {
    const std::optional<ComputedColumn>& column = plan.origins[i].computed;
    if (!column) continue;
    // What reads the change has one value for both of its rows.
    old[i] = computed[i];
    if (column->value->reads_change) continue;
    const lua::Outcome outcome =
        sandbox().run(*column->value, *column->type, {plan, event.op, event.old_row}, arena);
    old[i] = value_or_absent(outcome);
  }
  Shaper::fill_in(old, event.old_row, plan, arena);
  return old;
}

std::optional<Row> RowLogic::shape_row(Row row, const ShapePlan& plan, Arena& arena) {
  if (!plan.reads_values) return Shaper::shape(row, plan, arena);
  const Transaction read{.source = EventSource::Snapshot};
  std::optional<Event> event =
      select({.table = plan.source.get(), .transaction = &read, .new_row = row}, plan, arena);
  return event ? std::optional{shape(*event, plan, arena).new_row} : std::nullopt;
}

}  // namespace tidemark
