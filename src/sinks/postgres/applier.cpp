#include "sinks/postgres/applier.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/packed_row.h"
#include "format/describe_row.h"
#include "format/temporal.h"
#include "sinks/postgres/column_fit.h"
#include "sinks/postgres/failures.h"
#include "sinks/postgres/stale_rows.h"

namespace tidemark::replica {
namespace {

using postgres::SqlError;

// Below this, the round trips of a COPY cost more than it saves.
constexpr std::size_t kFewestToCopy = 50;

// A transaction locks its own id and that of its open subtransaction.
constexpr const char* kSubtransactionQuery =
    "SELECT transactionid FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid()"
    "   AND locktype = 'transactionid' AND transactionid <> pg_catalog.pg_current_xact_id()::xid";

bool has_holes(Row row) {
  return std::ranges::any_of(row,
                             [](Value value) { return value.kind() == Value::Kind::Unchanged; });
}

// The name of a column that holds a date which does not exist, such as MySQL's 0000-00-00.
std::optional<std::string> find_impossible_day(const Event& event) {
  for (std::size_t i = 0; i < event.new_row.size(); ++i) {
    const Column& column = event.table->columns[i];
    if (!column.type->source_name.empty() && has_day(column.type->kind) &&
        event.new_row[i].has_text() && !is_real_day(event.new_row[i].text()))
      return column.name;
  }
  return std::nullopt;
}

}  // namespace

void Applier::apply(std::span<const Change> changes, Claim::Load* written) {
  written_ = written;
  const auto is_truncate = [](const Change& change) { return change.event->op == Op::Truncate; };
  while (!changes.empty()) {
    const bool truncates = is_truncate(changes.front());
    const auto count = static_cast<std::size_t>(
        std::ranges::find(changes, !truncates, is_truncate) - changes.begin());
    truncates ? truncate(changes.first(count)) : apply_rows(changes.first(count));
    changes = changes.subspan(count);
  }
}

// A truncate is not a row, so a failed one never becomes a dead letter.
void Applier::truncate(std::span<const Change> changes) {
  std::vector<const Target*> tables;
  for (const auto& [event, table] : changes) {
    const Target& target = table->target();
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
  if (written_ != nullptr) written_->rows += changes.size();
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
    if (!failure && written_ != nullptr) {
      for (const postgres::ResultRow& row : sql_.query(kSubtransactionQuery))
        written_->xids.push_back(row.number<Xid>(0));
    }
  } catch (const SqlError& error) {
    if (sort_failure(error) != Failure::Row) throw;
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

std::optional<SqlError> Applier::try_alone(const Change& change) {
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
  return failure;
}

void Applier::apply_alone(const Change& change) {
  const Event& event = *change.event;
  std::optional<SqlError> failure = try_alone(change);
  while (failure) {
    if (session_.rejects->is_superseded(event)) {
      pass_over(change);
      return;
    }
    if (failure->sqlstate() == "23505" && remove_stale_rows(change)) return;
    queue_.drain();
    if (!tables_.schema().loosen(event.table->id, *failure)) break;
    failure = try_alone(change);
  }
  if (!failure) return;
  clear_withheld(change);
  refuse(change, *failure);
}

// Skips a change whose row a copy job will read. If the key changed, the old row is still deleted,
// since the copy job may not look for rows that the source lacks.
void Applier::pass_over(const Change& change) {
  Event removal = *change.event;
  if (removal.op != Op::Update || !removal.changes(removal.table->key)) return;
  removal.op = Op::Delete;
  attempt([&] { change.table->change(queue_, removal); });
}

bool Applier::remove_stale_rows(const Change& change) {
  const Event& event = *change.event;
  const Statements& table = *change.table;
  const auto cascades = [](const Target::ForeignKey& key) {
    return Target::ForeignKey::changes_rows(key.on_delete);
  };
  if (event.table->key.empty() || !session_.is_being_read(event.table->id) ||
      tables_.all().at(event.table->id).is_shared ||
      std::ranges::any_of(table.target().referrers, cascades))
    return false;
  const std::optional<Row> whole = session_.source->complete(event, event.unchanged_columns());
  if (!whole) return false;
  const std::string row = pack(*whole);
  std::optional<StaleRows::Remedy> remedy;
  queue_.drain();
  sql_.query("SAVEPOINT stale");
  try {
    remedy = StaleRows{sql_, table, *session_.source}.remedy_for(unpack(row));
  } catch (const StopError&) {
    // An index may be on a column that is not sent, or the source's rows may not be found by this
    // key.
    sql_.query("ROLLBACK TO stale");
  }
  sql_.query("RELEASE stale");
  return remedy && !attempt([&] {
           for (const std::string& stale : remedy->rows)
             table.remove(queue_, std::array{Row{unpack(stale)}});
           if (event.changes(event.table->key)) table.remove(queue_, std::array{event.old_row});
           if (!remedy->gives_way) table.upsert(queue_, std::array{Row{unpack(row)}});
         });
}

// A row that is set aside must not keep what is now hidden, and a column that cannot be cleared is
// no fault of one row.
void Applier::clear_withheld(const Change& change) {
  const Statements& table = *change.table;
  if (table.shape().key.empty()) return;
  for (const std::string& column : table.cleared()) {
    const std::optional<SqlError> failure =
        attempt([&] { table.clear(queue_, column, change.event->keyed_row()); });
    // A data exception is about the key, which then has no row.
    if (!failure || failure->sqlstate().starts_with("22")) continue;
    const TableName& name = table.target().name;
    throw StopError{
        fmt::format(
            "column {} of {} is no longer sent, and cannot be cleared of its old values: {}",
            display_identifier(column), name.text(), failure->message()),
        fmt::format("ALTER TABLE {} DROP {};", name.sql(), quote_identifier(column))};
  }
}

// A column of another type refuses whole classes of values, so that is no bad row. One that is only
// shorter may be meant to: its rows are set aside if the user has chosen that, but it is not
// advised.
void Applier::refuse(const Change& change, const SqlError& failure) {
  const Event& event = *change.event;
  const std::string cause =
      fmt::format("cannot write {}: {}", describe_row(event), failure.message());
  queue_.drain();
  if (failure.sqlstate().starts_with("22")) tables_.schema().require_current_types(event.table->id);
  std::string fix = tables_.schema().fix_for(event.table->id, failure);
  if (fix.ends_with(';')) fix.pop_back();
  if (fix.empty()) fix = "change the destination's table so that it takes the row";
  if (failure.message() == kHoldsNul ||
      (failure.message() == kRepeatsKey && event.table->bson_column())) {
    fix = "remove it in the source, and pass this change over with `tidemark skip`";
  } else if (const auto day = find_impossible_day(event); day && failure.sqlstate() == "22008") {
    fix = fmt::format("ALTER TABLE {} ALTER {} TYPE text", change.table->target().name.sql(),
                      quote_identifier(*day));
  } else if (const auto misfit =
                 failure.sqlstate().starts_with("22") ? find_misfit(change) : std::nullopt) {
    const Column& column = event.table->columns[*misfit];
    const Target::Field& field = change.table->field(*misfit);
    queue_.drain();
    fix = field.enum_type.empty()
              ? retype_statement(sql_, change.table->target(), column)
              : add_labels_statement(sql_, field, event.keyed_row()[*misfit].text());
    if (!field.is_built_in && field.enum_type.empty() &&
        source_type_here(sql_, column) == field.exact_type)
      fix = fmt::format("run the source's ALTER TYPE or ALTER DOMAIN for {} at the destination too",
                        field.exact_type);
    if (!is_same_type(column, field) || !session_.rejects->sets_rows_aside()) {
      throw StopError{
          fmt::format("{}; a type mismatch in column {}", cause, display_identifier(column.name)),
          fix};
    }
  }
  session_.rejects->reject(event, RowRefused{cause, fix});
  if (written_ != nullptr) --written_->rows;
}

// The column whose type is not the source's, and refuses the row's value.
std::optional<std::size_t> Applier::find_misfit(const Change& change) {
  const Row row = change.event->keyed_row();
  if (const auto cut = change.table->find_cut(row)) return cut->column;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const Target::Field& field = change.table->field(i);
    if (!row[i].has_text() || is_exactly(change.event->table->columns[i], field)) continue;
    const auto cast = [&] {
      queue_.bind(row[i].text());
      queue_.add(fmt::format("SELECT $1::{}::{}", field.type, field.exact_type));
    };
    // A character that the destination's encoding lacks fails under any type.
    const std::optional<SqlError> failure = attempt(cast);
    if (failure && failure->sqlstate() != "22P05") return i;
  }
  return std::nullopt;
}

// Throws the error that the server would give, for a value that it would cut silently.
void Applier::require_whole_values(Row row, const Statements& table) {
  const std::optional<Statements::Cut> cut = table.find_cut(row);
  if (!cut) return;
  queue_.drain();
  throw SqlError{"22001", cut->how, {}};
}

void Applier::add(const Event& event, const Statements& table) {
  require_whole_values(event.new_row, table);
  const bool is_new =
      event.op == Op::Insert || (event.op == Op::Read && !event.transaction->is_refresh());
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
  const auto row = session_.source->complete(event, event.unchanged_columns());
  if (!row) return;
  if (has_holes(event.new_row)) require_whole_values(*row, table);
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
  if (may_copy_ && table.can_copy() && inserted.size() >= kFewestToCopy) {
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
