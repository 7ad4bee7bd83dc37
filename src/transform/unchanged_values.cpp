#include "transform/unchanged_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "format/describe_row.h"
#include "transform/shaper.h"

namespace tidemark {
namespace {

// The columns that the row filters name. An expression may work out more names as it runs.
std::set<std::size_t> columns_of_row_filters(const ShapePlan& plan) {
  std::set<std::size_t> columns;
  for (const auto& filter : plan.filters) {
    for (const std::string& name : filter->row_columns) {
      const auto input = plan.inputs.find(name);
      if (!filter->reads_change && input != plan.inputs.end() && input->second.type)
        columns.insert(input->second.origin.column);
    }
  }
  return columns;
}

bool may_replace_value(const Event& later, const Event& update, std::size_t column) {
  if (later.table == nullptr || later.table->id != update.table->id) return false;
  if (later.table != update.table || later.op > Op::Delete) return true;
  if (later.op == Op::Update && later.old_row.empty() &&
      later.new_row[column].kind() == Value::Kind::Unchanged)
    return false;
  const auto has_its_key = [&](Row row) {
    return !row.empty() && std::ranges::all_of(update.table->key, [&](std::size_t i) {
      return !row[i].has_text() || row[i].text() == update.new_row[i].text();
    });
  };
  return has_its_key(later.old_row) || has_its_key(later.new_row);
}

// False too if the transaction goes on in another batch.
bool stays_until_commit(const Event& update, std::size_t column, const Batch& batch) {
  const std::span<const Event> events = batch.events();
  for (auto later = std::ranges::upper_bound(events, update.position(), {}, &Event::position);
       later != events.end(); ++later) {
    if (later->op == Op::Commit) return true;
    if (may_replace_value(*later, update, column)) break;
  }
  return false;
}

}  // namespace

std::optional<Row> UnchangedValues::read(const Event& event, const std::vector<std::size_t>& holes,
                                         const ShapePlan& plan) {
  if (holes.empty() || plan.filters.empty()) return source_.complete(event, holes);
  // One query reads them all, so that they are of one version.
  std::set<std::size_t> asked = columns_of_row_filters(plan);
  asked.insert(holes.begin(), holes.end());
  while (true) {
    const std::optional<Row> present = source_.complete(event, {asked.begin(), asked.end()});
    if (!present) return std::nullopt;
    row_.assign(present->size(), Value{Value::Kind::Unchanged});
    for (const std::size_t column : asked) row_[column] = (*present)[column];
    const std::optional<lua::Outcome> against = objection(event, plan);
    if (!against) break;
    if (!against->hole || !asked.insert(*against->hole).second) return std::nullopt;
  }
  for (std::size_t i = 0; i < row_.size(); ++i) {
    if (std::ranges::count(holes, i) == 0) row_[i] = event.new_row[i];
  }
  return row_;
}

std::optional<lua::Outcome> UnchangedValues::objection(const Event& event, const ShapePlan& plan) {
  if (!sandbox_) sandbox_ = std::make_unique<lua::Sandbox>();
  scratch_ = {};
  for (const auto& filter : plan.filters) {
    if (filter->reads_change) continue;
    const lua::Outcome outcome =
        sandbox_->run(*filter, lua::condition_type(), {plan, Op::Read, row_}, scratch_);
    if (outcome.kind == lua::Outcome::Kind::Failed) {
      throw RowRefused{
          fmt::format("{} fails on {}: {}", filter->setting.place(),
                      describe_row(Shaper::shape(event, plan, scratch_)), sandbox_->failure()),
          sandbox_->remedy()};
    }
    if (outcome.value.text() != "t") return outcome;
  }
  return std::nullopt;
}

bool UnchangedValues::is_of(const Event& update, std::size_t column, const Batch& its_batch) {
  using LastWriter = SourceRows::LastWriter;
  const LastWriter writer = source_.last_writer(update);
  return writer == LastWriter::TheEvent ||
         (writer == LastWriter::ItsTransaction && stays_until_commit(update, column, its_batch));
}

}  // namespace tidemark
