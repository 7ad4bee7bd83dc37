#include "sinks/postgres/applier.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/packed_row.h"
#include "format/describe_row.h"

namespace tidemark::replica {
namespace {

using postgres::SqlError;

// Below this, the round trips of a COPY cost more than it saves.
constexpr std::size_t kFewestToCopy = 50;
constexpr const char* kNoSuchRow = "02000";

// Bad data, a constraint, a size limit, or what a trigger raised.
bool is_about_a_row(const SqlError& error) {
  constexpr std::array kClasses{kNoSuchRow, "21", "22", "23", "44", "54", "P0"};
  return std::ranges::any_of(
      kClasses, [&](const char* start) { return error.sqlstate().starts_with(start); });
}

bool has_holes(Row row) {
  return std::ranges::count(row, Value::Kind::Unchanged, &Value::kind) > 0;
}

}  // namespace

void Applier::apply(std::span<const Change> changes) {
  const auto is_truncate = [](const Change& change) { return change.event->op == Op::Truncate; };
  while (!changes.empty()) {
    const bool truncates = is_truncate(changes.front());
    const auto count = static_cast<std::size_t>(
        std::ranges::find(changes, !truncates, is_truncate) - changes.begin());
    truncates ? truncate(changes.first(count)) : apply_rows(changes.first(count));
    changes = changes.subspan(count);
  }
}

// Not a row, so never a dead letter.
void Applier::truncate(std::span<const Change> changes) {
  std::vector<const Target*> tables;
  for (const auto& [event, table] : changes) {
    const Target& target = table->target();
    if (event->transaction->is_load && target.deletes_cascade) {
      throw StopError{fmt::format("loading {} again would empty it, and a foreign key would carry "
                                  "that to another table",
                                  target.name.text()),
                      "let the sink set session_replication_role, without fire_triggers; or drop "
                      "that foreign key for now"};
    }
    if (std::ranges::count(tables, &target) == 0) tables.push_back(&target);
  }
  queue_.add(truncate_statement(tables));
  queue_.drain();
}

void Applier::apply_rows(std::span<const Change> changes) {
  const auto together = [&] {
    for (const auto& [event, table] : changes) add(*event, *table);
    flush_all();
  };
  may_copy_ = true;
  if (!attempt(together)) return;
  may_copy_ = false;
  if (!attempt(together)) return;
  for (const Change& change : changes) {
    apply_alone(change);
    session_.receipts->still_working();
  }
}

std::optional<SqlError> Applier::attempt(const std::function<void()>& work) {
  std::optional<SqlError> failure;
  try {
    queue_.add("SAVEPOINT attempt");
    work();
    queue_.drain();
    if (queue_.take_miss())
      failure.emplace(kNoSuchRow, "there is no such row", "load the table again");
  } catch (const SqlError& error) {
    if (!is_about_a_row(error)) throw;
    failure = error;
  }
  pending_.clear();
  ordered_run_ = nullptr;
  merged_rows_ = {};
  queue_.take_miss();
  if (failure) sql_.query("ROLLBACK TO attempt");
  queue_.add("RELEASE attempt");
  return failure;
}

void Applier::apply_alone(const Change& change) {
  const Event& event = *change.event;
  const Statements& table = *change.table;
  std::optional<SqlError> failure = attempt([&] {
    add(event, table);
    flush_all();
  });
  // The row was never loaded, or was refused before; or a resumed load has put it under its new
  // key.
  if (failure && event.op == Op::Update &&
      (failure->sqlstate() == kNoSuchRow || failure->sqlstate() == "23505")) {
    failure = attempt([&] {
      Event removal = event;
      removal.op = Op::Delete;
      table.change(queue_, removal);
      upsert_whole(event, table);
    });
  }
  if (!failure) return;
  session_.rejects->reject(
      event, RowRefused{fmt::format("cannot write {}: {}", describe_row(event), failure->message()),
                        "change the destination's table so that it takes the row"});
}

void Applier::add(const Event& event, const Statements& table) {
  const bool is_new =
      event.op == Op::Insert || (event.op == Op::Read && !event.transaction->is_refresh);
  const bool by_key = !table.needs_order() && !event.table->key.empty();
  if (table.needs_order() && ordered_run_ != &table) {
    if (ordered_run_ != nullptr) flush(*ordered_run_);
    ordered_run_ = &table;
  }
  // A load has each row once, and needs no merging.
  if (is_new && !has_holes(event.new_row) && (!by_key || event.op == Op::Read)) {
    pending_[&table].rows.emplace_back(event.new_row, Outcome::Inserted);
    return;
  }
  if (by_key && merge(event, table)) return;
  if (!by_key) flush(table);
  const bool is_whole = event.op == Op::Update && !event.table->key.empty() &&
                        !event.changes(event.table->key) && !has_holes(event.new_row) &&
                        !table.has_fixed_columns();
  if (is_new || is_whole || event.op == Op::Read) {
    upsert_whole(event, table);
  } else {
    table.change(queue_, event);
  }
}

// False if the event needs a statement of its own. Nothing pending then bears on its row.
bool Applier::merge(const Event& event, const Statements& table) {
  Pending& pending = pending_[&table];
  Row row = event.keyed_row();
  if (pending.by_key.empty()) {
    if (event.op == Op::Insert && !has_holes(row)) {
      pending.rows.emplace_back(row, Outcome::Inserted);
      return true;
    }
    for (std::size_t i = 0; i < pending.rows.size(); ++i)
      pending.by_key[pack(pending.rows[i].first, event.table->key)] = i;
  }
  std::string key = pack(row, event.table->key);
  const auto earlier = pending.by_key.find(key);
  const bool is_pending = earlier != pending.by_key.end();
  if (event.changes(event.table->key)) {
    flush(table);
    return false;
  }
  if (has_holes(row)) {
    if (!is_pending || pending.rows[earlier->second].second == Outcome::Deleted) {
      if (is_pending) flush(table);
      return false;
    }
    const Row before = pending.rows[earlier->second].first;
    const std::span<Value> filled = merged_rows_.make<Value>(row.size());
    std::ranges::transform(row, before, filled.begin(),
                           [](Value now, Value then) { return now.is_known() ? now : then; });
    row = filled;
  }
  Outcome outcome = event.op == Op::Delete ? Outcome::Deleted : Outcome::Replaced;
  if (!is_pending) {
    pending.by_key.emplace(std::move(key), pending.rows.size());
    pending.rows.emplace_back(row, event.op == Op::Insert ? Outcome::Inserted : outcome);
    return true;
  }
  auto& merged = pending.rows[earlier->second];
  if (outcome == Outcome::Replaced && merged.second == Outcome::Inserted)
    outcome = Outcome::Inserted;
  merged = {row, outcome};
  return true;
}

void Applier::upsert_whole(const Event& event, const Statements& table) {
  if (const auto row = session_.source->complete(event, event.unchanged_columns()))
    table.upsert(queue_, std::array{*row});
}

void Applier::flush(const Statements& table) {
  const auto pending = pending_.extract(&table);
  if (!pending) return;
  std::array<std::vector<Row>, 3> rows;
  for (const auto& [row, outcome] : pending.mapped().rows)
    rows.at(static_cast<std::size_t>(outcome)).push_back(row);
  const auto& [inserted, replaced, deleted] = rows;
  // Deletes first: two keys can be equal to the server and differ as text.
  table.remove(queue_, deleted);
  table.upsert(queue_, replaced);
  if (may_copy_ && inserted.size() >= kFewestToCopy) {
    queue_.drain();
    table.copy(sql_, inserted);
  } else {
    table.upsert(queue_, inserted);
  }
}

void Applier::flush_all() {
  while (!pending_.empty()) flush(*pending_.begin()->first);
}

}  // namespace tidemark::replica
