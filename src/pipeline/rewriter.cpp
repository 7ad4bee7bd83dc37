#include "pipeline/rewriter.h"

#include <algorithm>
#include <unordered_set>

#include "core/error.h"

namespace tidemark {
namespace {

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

Rewriter::Rewriter(Shaper shaper, const OutboxConfig* outbox, SourceRows& source)
    : shaper_{std::move(shaper)}, source_{source} {
  if (outbox != nullptr) outbox_.emplace(*outbox, shaper_.shapes_at_start());
}

void Rewriter::rewrite(Delivery& delivery) {
  if (!shaper_.has_rules() && !outbox_) return;
  const auto made = std::make_shared<Rewritten>(Rewritten{delivery.batch});
  with_holes_.clear();
  for (Event& event : delivery.events) {
    if (event.table != nullptr && shaper_.has_rules()) {
      if (std::ranges::count(event.new_row, Value::Kind::Unchanged, &Value::kind) > 0) {
        with_holes_.push_back(event);
      }
      event =
          made->keep_table_of(Shaper::shape(event, shaper_.plan_for(*event.table), made->arena));
    }
    if (outbox_) event = made->keep_table_of(outbox_->route(event, *this, made->arena));
  }
  delivery.batch = {made, made->batch.get()};
}

std::optional<Row> Rewriter::complete(const Event& event, const std::vector<std::size_t>& holes) {
  if (holes.empty() || !shaper_.has_rules()) return source_.complete(event, holes);
  const auto original =
      std::ranges::lower_bound(with_holes_, event.position(), {}, &Event::position);
  ensure(original != with_holes_.end() && original->position() == event.position(),
         "only an event with holes is completed");
  const ShapePlan& plan = shaper_.plan_for(*original->table);
  if (plan.shaped == plan.source) return source_.complete(event, holes);

  std::vector<std::size_t> columns(holes.size());
  std::ranges::transform(holes, columns.begin(),
                         [&](std::size_t hole) { return plan.origins[hole].column; });
  const std::optional<Row> row = source_.complete(*original, columns);
  if (!row) return std::nullopt;
  completed_ = {};
  return Shaper::shape(*row, plan, completed_);
}

}  // namespace tidemark
