#include "transform/row_logic.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "format/describe_row.h"
#include "os/log.h"
#include "transform/shaper.h"

namespace tidemark {
namespace {

using Kind = lua::Outcome::Kind;

const Type& condition_type() {
  static const Type type{.kind = TypeKind::Bool, .name = "boolean"};
  return type;
}

// An update without an old row says that its key did not change, and nothing more.
Row old_row_of(const Event& event, Arena& arena) {
  if (event.op != Op::Update || !event.old_row.empty()) return event.old_row;
  const std::span<Value> row = arena.make<Value>(event.new_row.size());
  std::ranges::fill(row, Value{Value::Kind::Absent});
  for (const std::size_t column : event.table->key) row[column] = event.new_row[column];
  return row;
}

// A change from before the replica identity could tell is taken to have.
bool changes_any(const Event& update, const std::vector<std::size_t>& columns) {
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

}  // namespace

lua::Sandbox& RowLogic::sandbox() {
  if (!sandbox_) sandbox_ = std::make_unique<lua::Sandbox>();
  return *sandbox_;
}

// For a delete it runs on the old row, and a failure is only a lack: the delete must get through.
lua::Outcome RowLogic::run_on_new(const Expression& expression, const Type& type, Event& event,
                                  const ShapePlan& plan, Arena& arena) {
  const Row old = expression.reads_change ? old_row_of(event, arena) : Row{};
  lua::Outcome outcome;
  while (true) {
    outcome = sandbox().run(expression, type, {plan, event.op, event.keyed_row(), old}, arena);
    if (event.op == Op::Delete)
      return outcome.kind == Kind::Value ? outcome : lua::Outcome{Kind::Lacking};
    if (!outcome.hole || is_gone_) break;
    is_gone_ = !setup_.fill(event, *outcome.hole, arena);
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
  for (const auto& filter : plan.filters) {
    if (filter->reads_change != by_change) continue;
    const lua::Outcome outcome = run_on_new(*filter, condition_type(), event, plan, arena);
    if (outcome.kind != Kind::Value) {
      verdict = Verdict::Unknown;
    } else if (outcome.value.text() != "t") {
      return Verdict::Out;
    }
  }
  return verdict;
}

RowLogic::Verdict RowLogic::judge_old(const Event& event, const ShapePlan& plan, Arena& arena) {
  const lua::Frame frame{plan, event.op, old_row_of(event, arena)};
  // No key could remove a row twice, and one that an expression fails on was never sent.
  const bool is_keyless = plan.shaped->key.empty();
  Verdict verdict = Verdict::In;
  for (const auto& filter : plan.filters) {
    if (filter->reads_change) continue;
    const lua::Outcome outcome = sandbox().run(*filter, condition_type(), frame, arena);
    if (outcome.kind == Kind::Failed && is_keyless) return Verdict::Out;
    if (outcome.kind != Kind::Value) {
      verdict = Verdict::Unknown;
    } else if (outcome.value.text() != "t") {
      return !is_keyless && setup_.is_being_mended(event) ? Verdict::Unknown : Verdict::Out;
    }
  }
  for (const ShapePlan::Origin& origin : plan.origins) {
    if (is_keyless && setup_.is_for_mirror && origin.computed &&
        sandbox().run(*origin.computed->value, *origin.computed->type, frame, arena).kind ==
            Kind::Failed)
      return Verdict::Out;
  }
  return verdict;
}

// A log is told no more than the key of a row that it may never have been meant to see.
Event RowLogic::removal(Event event, const ShapePlan& plan, Verdict was, Arena& arena) const {
  event.old_row = event.op == Op::Read ? event.new_row : old_row_of(event, arena);
  if (was != Verdict::In && !setup_.is_for_mirror && !plan.shaped->key.empty())
    event.old_row = only_key(event.old_row, plan, arena);
  event.op = Op::Delete;
  event.new_row = {};
  return event;
}

// The sink may lack the row, and so has no value to keep.
void RowLogic::fill_sent_holes(Event& event, const ShapePlan& plan, Arena& arena) {
  for (const std::size_t hole : event.unchanged_columns()) {
    const auto sends_it = [hole](const ShapePlan::Origin& origin) {
      return !origin.computed && origin.column == hole;
    };
    if (is_gone_ || (plan.shaped != plan.source && std::ranges::none_of(plan.origins, sends_it)))
      continue;
    try {
      is_gone_ = !setup_.fill(event, hole, arena);
    } catch (const RowRefused& error) {
      // The column has gone since, and a sink that needs it will ask.
      log::write(log::Level::Debug, error.what());
    }
  }
}

// Whether the sink would otherwise keep the row under its old key or on its old route.
bool RowLogic::moves(const Event& update, const ShapePlan& plan, Arena& arena) {
  if (update.old_row.empty()) return false;
  std::vector<std::size_t> columns = plan.shaped->key;
  for (const std::string& name : setup_.routing_columns) {
    if (const auto column = plan.shaped->find(name)) columns.push_back(*column);
  }
  if (plan.shaped == plan.source) return update.changes(columns);
  return std::ranges::any_of(columns, [&](std::size_t column) {
    const ShapePlan::Origin& origin = plan.origins[column];
    if (!origin.computed) return update.changes(std::array{origin.column});
    const auto value_in = [&](Row row) {
      const Value value = sandbox()
                              .run(*origin.computed->value, *origin.computed->type,
                                   {plan, update.op, row, update.old_row}, arena)
                              .value;
      return std::pair{value.kind(), value.text()};
    };
    return !origin.computed->value->reads_change &&
           value_in(update.old_row) != value_in(update.new_row);
  });
}

std::optional<Event> RowLogic::filter_rows(Event event, const ShapePlan& plan, Arena& arena) {
  const bool is_in = event.op != Op::Delete && judge_new(event, plan, false, arena) == Verdict::In;
  if (event.op == Op::Read || event.op == Op::Insert) {
    if (is_in) return event;
    const bool replaces = event.transaction->is_refresh() && !plan.shaped->key.empty() &&
                          (setup_.is_for_mirror || event.is_read_by_key);
    return replaces ? std::optional{removal(event, plan, Verdict::Unknown, arena)} : std::nullopt;
  }
  const Verdict was = judge_old(event, plan, arena);
  if (!is_in)
    return was == Verdict::Out ? std::nullopt : std::optional{removal(event, plan, was, arena)};
  if (was == Verdict::In) return event;
  fill_sent_holes(event, plan, arena);
  if (was == Verdict::Out) {
    event.op = Op::Insert;
    event.old_row = {};
  }
  return event;
}

std::optional<Event> RowLogic::select(Event event, const ShapePlan& plan, Arena& arena) {
  is_gone_ = false;
  if (event.op > Op::Delete) return event;
  const Op given = event.op;
  const std::optional<Event> kept = filter_rows(event, plan, arena);
  if (!kept || (kept->op != given && !plan.operations.has(kept->op))) return std::nullopt;
  event = *kept;
  const auto is_changed = [&](const auto& columns) { return changes_any(event, columns); };
  if (event.op == Op::Update && !std::ranges::all_of(plan.watched, is_changed) &&
      !moves(event, plan, arena))
    return std::nullopt;
  const Verdict verdict = judge_new(event, plan, true, arena);
  if (verdict == Verdict::Out || (verdict == Verdict::Unknown && is_gone_)) return std::nullopt;
  return event;
}

Event RowLogic::shape(Event& event, const ShapePlan& plan, Arena& arena) {
  if (event.op > Op::Delete || !plan.computes) return Shaper::shape(event, plan, arena);
  const std::span<Value> computed = arena.make<Value>(plan.origins.size());
  bool lacks_a_value = false;
  for (std::size_t i = 0; i < computed.size(); ++i) {
    const std::optional<ComputedColumn>& column = plan.origins[i].computed;
    if (!column) continue;
    const lua::Outcome outcome = run_on_new(*column->value, *column->type, event, plan, arena);
    computed[i] = outcome.kind == Kind::Value ? outcome.value : Value{Value::Kind::Absent};
    lacks_a_value = lacks_a_value || outcome.kind != Kind::Value;
  }
  // The row has gone, or has moved and is filled then.
  if (lacks_a_value && event.op != Op::Delete && setup_.is_for_mirror) {
    if (event.op != Op::Update) event.old_row = event.new_row;
    event = removal(event, plan, Verdict::Unknown, arena);
    return Shaper::shape(event, plan, arena);
  }
  Event shaped = event;
  shaped.table = plan.shaped.get();
  Shaper::fill_in(computed, event.keyed_row(), plan, arena);
  (event.op == Op::Delete ? shaped.old_row : shaped.new_row) = computed;
  if (event.op != Op::Update || event.old_row.empty()) return shaped;

  const std::span<Value> old = arena.make<Value>(plan.origins.size());
  for (std::size_t i = 0; i < old.size(); ++i) {
    const std::optional<ComputedColumn>& column = plan.origins[i].computed;
    if (!column) continue;
    // What reads the change has one value for both of its rows.
    old[i] = column->value->reads_change ? computed[i] : Value{Value::Kind::Absent};
    if (column->value->reads_change) continue;
    const lua::Outcome outcome =
        sandbox().run(*column->value, *column->type, {plan, event.op, event.old_row}, arena);
    if (outcome.kind == Kind::Value) old[i] = outcome.value;
  }
  Shaper::fill_in(old, event.old_row, plan, arena);
  shaped.old_row = old;
  return shaped;
}

std::optional<Row> RowLogic::shape_row(Row row, const ShapePlan& plan, Arena& arena) {
  if (!plan.reads_values) return Shaper::shape(row, plan, arena);
  const Transaction read{.source = EventSource::Snapshot};
  std::optional<Event> event =
      select({.table = plan.source.get(), .transaction = &read, .new_row = row}, plan, arena);
  return event ? std::optional{shape(*event, plan, arena).new_row} : std::nullopt;
}

}  // namespace tidemark
