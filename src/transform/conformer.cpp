#include "transform/conformer.h"

#include <algorithm>

namespace tidemark {
namespace {

bool is_free_text(const Type& type) {
  return type.standard_name == "text" || type.standard_name == "varchar";
}

// Whether the old text is of a form that the new type has. A sink may still refuse it.
bool can_take(const Type& now, const Type& then) {
  if (now.name == then.name || is_free_text(now) || (now.labels && then.labels)) return true;
  return now.kind == then.kind && now.kind != TypeKind::Text && now.kind != TypeKind::Array;
}

// Where a rule hides a column of the table, only the source's proof of identity will do.
bool is_same_column(const Table& then, const Column& old, const Table& now, const Column& column) {
  if (old.identity.is_uncertain) return false;
  if (then.relation != now.relation) return old.name == column.name;
  if (now.oid != 0) return old.identity.number == column.identity.number;
  const bool is_numbered = std::ranges::any_of(then.columns, &Column::number);
  return is_numbered ? old.number == column.number : old.name == column.name;
}

bool is_unchanged(const Table& then, const Table& now) {
  return then.key == now.key &&
         std::ranges::equal(then.columns, now.columns, [&](const Column& a, const Column& b) {
           return a.name == b.name && a.type->name == b.type->name &&
                  a.type_modifier == b.type_modifier &&
                  (a.identity.is_uncertain || is_same_column(then, a, now, b));
         });
}

// The column keeps every name that the rules may hide it by.
Column as_named_now(const Column& old, Column column) {
  column.identity = old.identity;
  if (old.name != column.name && old.identity.number != 0)
    column.identity.other_names.insert(old.name);
  column.identity.other_names.erase(column.name);
  return column;
}

std::vector<std::size_t> places_in(const Table& shape, const Table& now,
                                   const std::vector<std::size_t>& columns) {
  std::vector<std::size_t> places;
  for (const std::size_t column : columns) {
    const auto place = shape.find(now.columns[column].name);
    if (!place) return {};
    places.push_back(*place);
  }
  return places;
}

void add_names_left_out(const Table& then, const std::vector<std::optional<std::size_t>>& origins,
                        Table& shape) {
  for (std::size_t i = 0; i < then.columns.size(); ++i) {
    if (std::ranges::count(origins, std::optional{i}) > 0) continue;
    const Column& column = then.columns[i];
    shape.lost_names.insert(column.name);
    shape.lost_names.insert(column.identity.other_names.begin(), column.identity.other_names.end());
  }
}

}  // namespace

std::optional<Conformer> Conformer::between(const Table& then, const Table& now, Rest rest) {
  if (is_unchanged(then, now)) return std::nullopt;
  Conformer conformer;
  const auto shape = std::make_shared<Table>(then);
  shape->columns.clear();
  for (const Column& column : now.columns) {
    const auto old = std::ranges::find_if(then.columns, [&](const Column& candidate) {
      return is_same_column(then, candidate, now, column);
    });
    if (old != then.columns.end() && can_take(*column.type, *old->type)) {
      shape->columns.push_back(as_named_now(*old, column));
      conformer.origins_.emplace_back(old - then.columns.begin());
    } else if (rest == Rest::IsNull && column.nullable && !then.find(column.name)) {
      shape->columns.push_back(column);
      conformer.origins_.emplace_back();
      shape->lost_names.insert(column.name);
    }
  }
  add_names_left_out(then, conformer.origins_, *shape);
  shape->key = places_in(*shape, now, now.key);
  shape->declared_key = places_in(*shape, now, now.declared_key);
  shape->deferrable_key = now.deferrable_key;
  conformer.has_key_ = shape->key.size() == now.key.size() && !shape->columns.empty();
  conformer.has_same_key_ =
      conformer.has_key_ && shape->key.size() == then.key.size() &&
      std::ranges::all_of(shape->key, [&](std::size_t i) {
        return std::ranges::count(then.key, conformer.origins_[i].value_or(SIZE_MAX)) > 0;
      });
  conformer.shape_ = conformer.has_key_ ? shape : now.shared_from_this();
  conformer.rest_ = rest;
  return conformer;
}

Row Conformer::rearranged(Row row, Value::Kind lacking, Batch& owner) const {
  if (row.empty()) return row;
  std::vector<Value> values(shape_->columns.size(), Value{lacking});
  for (std::size_t i = 0; has_key_ && i < values.size(); ++i) {
    if (const auto origin = origins_[i]) values[i] = row[*origin];
  }
  return owner.copy(values);
}

std::optional<Event> Conformer::conform(Event event, Batch& owner) const {
  const bool had_whole_rows = event.table->logs_whole_rows;
  event.table = shape_.get();
  if (event.op == Op::Truncate) return event;
  if (!has_same_key_ && rest_ == Rest::IsReadAgain) return std::nullopt;
  event.old_row =
      rearranged(event.old_row, had_whole_rows ? Value::Kind::Null : Value::Kind::Absent, owner);
  event.new_row = rearranged(event.new_row, Value::Kind::Null, owner);
  if (!has_key_ || (!has_same_key_ && event.op != Op::Insert && !had_whole_rows))
    event.defect = Defect::LacksKey;
  return event;
}

}  // namespace tidemark
