#include "transform/rewriter.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/error.h"
#include "core/units.h"
#include "format/describe_row.h"
#include "os/log.h"
#include "transform/bad_text.h"

namespace tidemark {
namespace {

constexpr std::size_t kMostBytesReadAgain = 2 * kMiB;

struct Rewritten {
  std::shared_ptr<const Batch> batch;
  Arena arena;
  std::unordered_set<std::shared_ptr<const Table>> tables;
  const Table* last_table = nullptr;

  Event keep_table_of(const Event& event) {
    if (event.table != nullptr && event.table != last_table) {
      tables.insert(event.table->shared_from_this());
      last_table = event.table;
    }
    return event;
  }
};

}  // namespace

Rewriter::Rewriter(Setup setup, SourceRows& source, Rejects* rejects)
    : setup_{std::move(setup)},
      source_{source},
      rejects_{rejects},
      logic_{{setup_.is_for_mirror, setup_.routing_columns, std::bind_front(&Rewriter::fill, this),
              [this](const Event& event) {
                const TableId id = event.table->id;
                return setup_.is_for_mirror &&
                       (event.transaction->commit_lsn < setup_.route.tables[id].fill_below ||
                        setup_.is_being_read(id));
              },
              std::bind_front(&Rewriter::recall, this),
              [this](const Event& event) {
                return setup_.route.tables[event.table->id].had_other_rules;
              }}} {
  if (setup_.outbox != nullptr)
    outbox_.emplace(*setup_.outbox, shaper_.shapes_at_start(), shaper_.rules());
}

void Rewriter::reject_defective(const Event& event) {
  reject(event, {event.table->name, defect_text(event)});
}

void Rewriter::reject(const Event& event, const UnusableChange& refusal) {
  if (rejects_ == nullptr) throw UnusableChange{refusal};
  Arena arena;
  rejects_->reject(
      shaper_.has_rules() ? Shaper::shape(event, shaper_.plan_for(*event.table), arena) : event,
      refusal);
}

bool Rewriter::needs_filling(const Event& event) const {
  if (event.op != Op::Update || event.table->key.empty()) return false;
  const TableId id = event.table->id;
  const Lsn fill_below = setup_.route.tables[id].fill_below;
  const bool is_due = event.transaction->commit_lsn < fill_below;
  // An earlier lookup may have missed because the key had changed, so a change of key is filled
  // even beyond fill_below.
  const bool may_be_owed =
      (fill_below != Lsn{} || has_missed_a_row_) && event.changes(event.table->key);
  return (is_due || may_be_owed) &&
         std::ranges::count(event.new_row, Value::Kind::Unchanged, &Value::kind) > 0;
}

// If the row has gone, a later event deletes it, or moves it and is filled in its turn.
void Rewriter::fill_unchanged(Event& event, Arena& arena) {
  for (const std::size_t hole : event.unchanged_columns()) {
    try {
      fill(event, hole, arena);
    } catch (const RowRefused& error) {
      // A later change has brought a bad value, and is refused in its turn. Or the column has gone
      // since, and a sink that needs it will ask.
      log::write(log::Level::Debug, error.what());
    }
  }
}

bool Rewriter::fill(Event& event, std::size_t hole, Arena& arena) {
  return take_value(event, read_again(event, {hole}), hole, arena);
}

RowLogic::Recall Rewriter::recall(Event& event, std::size_t hole, Arena& arena) {
  Event filled = event;
  if (!take_value(filled, source_.complete(event, {hole}), hole, arena))
    return RowLogic::Recall::Gone;
  if (!unchanged_.is_of(event, hole, *batch_)) return RowLogic::Recall::MayBeNewer;
  event = filled;
  return RowLogic::Recall::Filled;
}

std::optional<Row> Rewriter::read_again(const Event& event, const std::vector<std::size_t>& holes) {
  return shaper_.has_rules() ? unchanged_.read(event, holes, shaper_.plan_for(*event.table))
                             : source_.complete(event, holes);
}

bool Rewriter::take_value(Event& event, std::optional<Row> whole, std::size_t hole, Arena& arena) {
  has_missed_a_row_ = has_missed_a_row_ || !whole;
  if (!whole) return false;
  const std::span<Value> row = arena.make<Value>(whole->size());
  std::ranges::copy(*whole, row.begin());
  if (row[hole].has_text()) row[hole] = Value{arena.copy(row[hole].text())};
  bytes_read_again_ += row[hole].text().size();
  event.new_row = row;
  return true;
}

std::optional<Event> Rewriter::shape(Event event, Arena& arena) {
  const ShapePlan& plan = shaper_.plan_for(*event.table);
  // Expressions must not see these values, so RowLogic reads them itself.
  if (!plan.reads_values && needs_filling(event)) fill_unchanged(event, arena);
  if (const auto refusal = Shaper::missing_key(event, plan)) {
    reject(event, *refusal);
    return std::nullopt;
  }
  if (plan.unbound_name && event.op <= Op::Delete) return pass_unjudged(event, plan, arena);
  const std::optional<Event> shaped =
      plan.reads_values ? evaluate(event, plan, arena) : Shaper::shape(event, plan, arena);
  if (shaped && std::ranges::count(event.new_row, Value::Kind::Unchanged, &Value::kind) > 0)
    with_holes_.push_back(event);
  return shaped;
}

std::optional<Event> Rewriter::evaluate(Event& event, const ShapePlan& plan, Arena& arena) {
  const Event given = event;
  try {
    const std::optional<Event> selected = logic_.select(event, plan, arena);
    if (!selected) return std::nullopt;
    event = *selected;
    return logic_.shape(event, plan, arena, needs_filling(given));
  } catch (const RowRefused& refusal) {
    reject_unevaluated(event, plan, refusal, arena);
    return logic_.departure(given, plan, arena);
  }
}

// A mirror still gets the removal of a key, since reading the table again may remove nothing.
std::optional<Event> Rewriter::pass_unjudged(Event event, const ShapePlan& plan, Arena& arena) {
  const bool can_remove = setup_.is_for_mirror && !plan.shaped->key.empty();
  Event shaped = Shaper::shape(event, plan, arena);
  if (can_remove && event.op == Op::Delete) return shaped;
  reject_unevaluated(
      event, plan,
      {fmt::format("the sink reads {}, which the {} of {} lacks because of a migration",
                   display_identifier(plan.unbound_name.value_or("")), op_name(event.op),
                   describe_row(shaped)),
       "skip it, and then redrive it or judge its dead letter yourself"},
      arena);
  if (!can_remove || event.op != Op::Update || !shaped.changes(plan.shaped->key))
    return std::nullopt;
  shaped.op = Op::Delete;
  shaped.new_row = {};
  return shaped;
}

void Rewriter::reject_unevaluated(Event event, const ShapePlan& plan, const RowRefused& refusal,
                                  Arena& arena) {
  if (rejects_ == nullptr) throw UnusableChange{event.table->name, refusal.cause()};
  event.defect = Defect::Unevaluated;
  rejects_->reject(Shaper::shape(event, plan, arena), refusal);
}

void Rewriter::rewrite(Delivery delivery, BatchId id_of_piece,
                       const std::function<void(Delivery)>& send) {
  const auto has_holes_to_fill = [this](const Event& event) { return needs_filling(event); };
  if (!shaper_.has_rules() && !outbox_ && !setup_.may_meet_bad_text &&
      std::ranges::none_of(delivery.events, has_holes_to_fill)) {
    send(std::move(delivery));
    return;
  }
  batch_ = delivery.batch.get();
  const std::vector<Event> given = std::move(delivery.events);
  auto made = std::make_shared<Rewritten>(Rewritten{delivery.batch});
  std::vector<Event> events;
  events.reserve(given.size());
  const auto send_piece = [&](BatchId id, bool ends_replay) {
    const std::shared_ptr<const Batch> owner{made, made->batch.get()};
    made = std::make_shared<Rewritten>(Rewritten{made->batch});
    send({id, std::exchange(events, {}), ends_replay, owner});
    with_holes_.clear();
    bytes_read_again_ = 0;
  };
  for (Event event : given) {
    if (bytes_read_again_ >= kMostBytesReadAgain) send_piece(id_of_piece, false);
    if (event.table != nullptr && shaper_.has_rules()) {
      const std::optional<Event> shaped = shape(event, made->arena);
      if (!shaped) continue;
      event = made->keep_table_of(*shaped);
    } else if (needs_filling(event)) {
      fill_unchanged(event, made->arena);
    }
    // A log hears nothing of a transaction whose changes were all filtered out.
    if (event.op == Op::Commit && !setup_.is_for_mirror && !events.empty() &&
        events.back().op == Op::Begin) {
      events.pop_back();
      continue;
    }
    if (setup_.may_meet_bad_text && !screen_text(event, made->arena, rejects_)) continue;
    if (outbox_) event = made->keep_table_of(outbox_->route(event, *this, made->arena));
    events.push_back(event);
  }
  send_piece(delivery.id, delivery.ends_replay);
}

std::optional<Row> Rewriter::look_up(const Table& table, Row keyed) {
  if (!shaper_.has_rules()) return source_.look_up(table, keyed);
  const ShapePlan plan = shaper_.plan_for(shaper_.at_start(table.id));
  const auto shaped = [&](std::optional<Row> found) {
    completed_ = {};
    return found ? logic_.shape_row(*found, plan, completed_) : std::nullopt;
  };
  if (plan.shaped == plan.source) return shaped(source_.look_up(table, keyed));
  std::vector<Value> row(plan.source->columns.size());
  const auto is_masked = [&](std::size_t i) { return plan.origins[i].mask.has_value(); };
  if (plan.has_chosen_key || !is_same_shape(table, *plan.shaped) ||
      std::ranges::any_of(table.key, is_masked))
    throw RowRefused{"the sink does not know its rows by the source's key", "none is needed"};
  for (const std::size_t i : table.key) row[plan.origins[i].column] = keyed[i];
  return shaped(source_.look_up(*plan.source, row));
}

std::optional<Row> Rewriter::complete(const Event& event, const std::vector<std::size_t>& holes) {
  if (holes.empty() || !shaper_.has_rules()) return source_.complete(event, holes);
  const auto original =
      std::ranges::lower_bound(with_holes_, event.position(), {}, &Event::position);
  ensure(original != with_holes_.end() && original->position() == event.position(),
         "only an event with holes is completed");
  const ShapePlan& plan = shaper_.plan_for(*original->table);
  if (plan.shaped == plan.source) return unchanged_.read(event, holes, plan);

  // A dropped column cannot be read again, and its name may be a hidden column's by now. The drop
  // has a mirror backfilled, which replaces the null that it gets here.
  const bool takes_null = setup_.is_for_mirror && plan.source->oid != 0;
  completed_ = {};
  Event asked = *original;
  const std::span<Value> known = completed_.make<Value>(asked.new_row.size());
  std::ranges::copy(asked.new_row, known.begin());
  asked.new_row = known;
  std::vector<std::size_t> columns;
  for (const std::size_t hole : holes) {
    if (plan.origins[hole].computed) continue;
    const std::size_t column = plan.origins[hole].column;
    if (takes_null && plan.source->columns[column].identity.number == 0) {
      known[column] = Value{Value::Kind::Null};
    } else {
      columns.push_back(column);
    }
  }
  const std::optional<Row> row = unchanged_.read(asked, columns, plan);
  if (!row) return std::nullopt;
  const std::span<Value> shaped = completed_.make<Value>(event.new_row.size());
  std::ranges::copy(event.new_row, shaped.begin());
  Shaper::fill_in(shaped, *row, plan, completed_);
  return shaped;
}

}  // namespace tidemark
