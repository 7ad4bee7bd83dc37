#include "engine/verbs/redrive/remedies.h"

#include <fmt/core.h>

#include <array>

#include "core/packed_row.h"
#include "transform/sink_view.h"

namespace tidemark {
namespace {

// With more, the whole table is read, so that memory stays bounded.
constexpr std::size_t kMostKeysListed = 50'000;

[[noreturn]] void must_stay(std::string_view why) {
  throw StopError{why, "deal with it yourself, and remove its line from the file"};
}

// What the sink calls each column of the source's key, in the order of looking up. Nothing if the
// sink's key is masked or another.
std::optional<std::vector<std::string>> key_names(const SurveyedTable& table,
                                                  const ShapePlan& plan) {
  if (plan.shaped->key.size() != table.key.size() || plan.has_chosen_key) return std::nullopt;
  std::vector<std::string> names;
  for (const std::size_t column : table.key) {
    const auto found = std::ranges::find_if(plan.shaped->key, [&](std::size_t shaped) {
      return plan.shaped == plan.source
                 ? shaped == column
                 : plan.origins[shaped].column == column && !plan.origins[shaped].mask;
    });
    if (found == plan.shaped->key.end()) return std::nullopt;
    names.push_back(plan.shaped->columns[*found].name);
  }
  return names;
}

// The sink may then hold a row that the source lacks.
bool may_leave_a_row(const Letter& letter, const Table& shaped) {
  if (letter.op() != Op::Update) return letter.op() == Op::Delete || letter.op() == Op::Truncate;
  const std::unique_ptr<Batch> batch = letter.event(&shaped, true);
  return !batch || batch->events().front().changes(batch->events().front().table->key);
}

}  // namespace

Remedies::Remedies(const Stage& stage, const SinkConfig& sink, bool can_be_rebuilt)
    : stage_{stage}, sink_{sink}, can_be_rebuilt_{can_be_rebuilt} {}

// A table that has been renamed since is not found.
const Remedies::Known& Remedies::known(const TableName& name) {
  if (const auto found = known_.find(name); found != known_.end()) return found->second;
  for (const SurveyedTable& table : stage_.survey->tables) {
    if (table.shape->name == name && gets_table(sink_, table))
      return known_[name] = {&table, plan_shape(sink_.shape, *table.shape, *table.shape)};
  }
  must_stay(fmt::format("the sink no longer gets {}", name.text()));
}

// An update that changed the key has left the old row behind, so that key is read too.
bool Remedies::add_keys(const Known& table, const Letter& letter, std::set<std::string>& keys) {
  const auto names = key_names(*table.table, table.plan);
  const auto batch = names ? letter.event(table.plan.shaped.get(), true) : nullptr;
  if (!names || !batch || letter.op() == Op::Truncate) return false;
  const Event& event = batch->events().front();
  if ((event.defect != Defect::None && event.defect != Defect::Unevaluated) ||
      event.keyed_row().empty())
    return false;
  for (const Row row : {event.old_row, event.new_row}) {
    if (row.empty()) continue;
    std::string key;
    for (const std::string& name : *names) {
      const std::optional<std::size_t> column = event.table->find(name);
      if (!column || !row[*column].has_text()) return false;
      pack(row[*column], key);
    }
    if (letter.has_bad_text() && key.find("\\x") != std::string::npos) return false;
    keys.insert(std::move(key));
  }
  return true;
}

std::unique_ptr<Batch> Remedies::choose(std::size_t number, const Letter& letter) {
  using Extent = Reading::Extent;
  const std::optional<TableName>& name = letter.table();
  if (!name || letter.op() == Op::Outbox) return as_it_was(letter, nullptr);
  const Known& table = known(*name);
  const Table& shaped = *table.plan.shaped;
  const bool is_mirror = sink_.sink->capabilities().mirrors_tables;
  const bool is_by_key = gets_by_key(*stage_.config, sink_, *table.table);
  if (!is_by_key && !is_mirror) {
    const OpSet sent = operations_of(sink_.shape, *table.table->shape);
    if (!shaped.key.empty() && (sent.has(Op::Update) || sent.has(Op::Delete)))
      must_stay("its row may have changed since, and the sink does not get every operation");
    if (letter.op() == Op::Truncate) must_stay("it would remove rows that have come since");
    return as_it_was(letter, &shaped);
  }
  const bool needs_load = !is_by_key || (is_mirror && !key_names(*table.table, table.plan) &&
                                         may_leave_a_row(letter, shaped));
  if (needs_load && !can_be_rebuilt_)
    must_stay("no key tells its row from others, and the sink holds rows that a load would lose");
  std::set<std::string> keys;
  const bool has_keys = !needs_load && add_keys(table, letter, keys);
  Reading& reading = readings_[*name];
  reading.keys.merge(keys);
  if (!has_keys || reading.keys.size() > kMostKeysListed)
    reading.extent = std::max(reading.extent, needs_load ? Extent::Load : Extent::Backfill);
  if (reading.extent != Extent::Keys) reading.keys.clear();
  const bool is_removal = !can_be_rebuilt_ && may_leave_a_row(letter, shaped);
  (is_removal ? reading.removals : reading.letters).push_back(number);
  return nullptr;
}

std::unique_ptr<Batch> Remedies::departure(const Letter& letter) {
  const std::vector<std::string> routing = sink_.sink->capabilities().routing_columns;
  if (routing.empty() || (letter.op() != Op::Update && letter.op() != Op::Delete)) return nullptr;
  const Table& shaped = *known(letter.table().value()).plan.shaped;
  const std::unique_ptr<Batch> stored = letter.event(&shaped, true);
  // The row of an expression that failed has departed already.
  if (!stored || stored->events().front().defect != Defect::None) return nullptr;
  const Event& event = stored->events().front();
  std::vector<Value> space;
  const Row before = event.row_before(space);
  std::vector<Value> row(shaped.columns.size(), Value{Value::Kind::Absent});
  bool leaves = event.op == Op::Delete;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const std::string& name = shaped.columns[i].name;
    if (std::ranges::count(shaped.key, i) + std::ranges::count(routing, name) == 0) continue;
    const std::optional<std::size_t> column = event.table->find(name);
    if (!column) must_stay("it lacks a column of its row's key or route");
    row[i] = before[*column];
    leaves = leaves || !row[i].is_known() || event.changes(std::array{*column});
  }
  if (!leaves) return nullptr;
  Transaction transaction = *event.transaction;
  transaction.source = EventSource::Refresh;
  auto batch = std::make_unique<Batch>();
  batch->enter(transaction);
  batch->add({.op = Op::Delete, .table = &shaped, .old_row = row});
  return batch;
}

std::unique_ptr<Batch> Remedies::as_it_was(const Letter& letter, const Table* shaped) const {
  if (letter.has_bad_text()) must_stay("it has a byte that is no character in UTF-8");
  const std::unique_ptr<Batch> stored = letter.event(shaped);
  if (!stored) must_stay("its values no longer fit the table's columns");
  Event event = stored->events().front();
  if (event.defect != Defect::None) must_stay(defect_text(event));
  std::shared_ptr<Table> table;
  if (event.table != nullptr) {
    const bool hides = std::ranges::any_of(sink_.shape, [&](const ShapeRule& rule) {
      return (rule.hides_columns() || rule.where) && rule.applies_to(*event.table);
    });
    const bool is_still_sent =
        shaped == nullptr || std::ranges::all_of(event.table->columns, [&](const Column& column) {
          return shaped->find(column.name).has_value();
        });
    if (hides && (!is_still_sent || letter.rules() != digest_of_rules(sink_.shape, *event.table)))
      must_stay("it may show what the sink's rules now hide");
    table = std::make_shared<Table>(*event.table);
    table->id = shaped != nullptr ? shaped->id : std::numeric_limits<TableId>::max();
    event.table = table.get();
  }
  // An old position must not replace the one that the sink has stored.
  Transaction transaction = *event.transaction;
  if (transaction.was_read() || sink_.sink->capabilities().stores_position)
    transaction.source = EventSource::Refresh;
  event.load_end = LoadEnd::No;
  auto batch = std::make_unique<Batch>();
  batch->enter(transaction);
  batch->add(event);
  return batch;
}

}  // namespace tidemark
