#include "transform/money_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/shape_plan.h"
#include "format/json_text.h"
#include "sinks/sink.h"

namespace tidemark {
namespace {

constexpr int kPrintedMoneyDigits = 2;

bool has_money_field(const Composite& composite) {
  return std::ranges::any_of(composite.fields, [](const Composite::Field& field) {
    return field.type == "money" || field.type == "money[]" ||
           (field.composite && has_money_field(*field.composite));
  });
}

bool holds_money(const Type& type) {
  if (type.element) return holds_money(*type.element);
  return type.standard_name == "money" || (type.composite && has_money_field(*type.composite));
}

std::string wrong_amounts(const Survey& survey, const Table& table, const Column& column,
                          int digits) {
  return fmt::format(
      "column {} of {} holds money, which would be given {} decimal places where the database's "
      "lc_monetary has {}",
      display_identifier(column.name), table.name.text(), digits, survey.money_digits);
}

std::string numeric_fix(const Table& table, const Column& column) {
  const std::string change =
      column.type->composite
          ? "give the column a type that has numeric in place of money"
          : fmt::format("ALTER TABLE {} ALTER {} TYPE numeric{}", table.name.sql(),
                        quote_identifier(column.name), column.type->element ? "[]" : "");
  return change + "; (changes from before that keep their two places)";
}

// A query may cast the column or put it into JSON, which the document's own types do not show.
void require_no_money_read(const Survey& survey, const SurveyedTable& document) {
  std::set<TableId> read = document.reads;
  if (document.root) read.insert(*document.root);
  for (const TableId id : read) {
    const Table& table = *survey.tables[id].shape;
    for (const Column& column : table.columns) {
      if (!holds_money(*column.type)) continue;
      throw UsageError{fmt::format("{}, and document {} reads that table",
                                   wrong_amounts(survey, table, column, kPrintedMoneyDigits),
                                   document.shape->name.text()),
                       numeric_fix(table, column)};
    }
  }
}

std::string exclusion_fix(const Table& table, const Column& column) {
  return fmt::format(" or add a rule to the sink's shape: {{ tables = [{}], exclude = [{}] }}",
                     json_string(table.name.text()), json_string(display_identifier(column.name)));
}

}  // namespace

void require_true_amounts(const SinkConfig& sink, const Survey& survey,
                          const SurveyedTable& table) {
  // No ALTER TABLE can reach a table that is gone.
  if (survey.money_digits == kPrintedMoneyDigits || table.gone_at) return;
  if (table.is_document()) {
    require_no_money_read(survey, table);
    return;
  }
  const SinkCapabilities can = sink.sink->capabilities();
  if (can.copies_money) return;
  const Table& shape = *table.shape;
  const ShapePlan plan = plan_shape(sink.shape, shape, shape);
  for (std::size_t i = 0; i < plan.shaped->columns.size(); ++i) {
    const ShapePlan::Origin origin = plan.origins.empty() ? ShapePlan::Origin{i} : plan.origins[i];
    if (origin.computed || origin.mask) continue;
    const Column& column = shape.columns[origin.column];
    if (!holds_money(*column.type)) continue;
    // The setting does not reach into an array or a composite value.
    const bool is_settable = can.money_digits && column.type->standard_name == "money";
    const int digits = is_settable ? *can.money_digits : kPrintedMoneyDigits;
    if (digits == survey.money_digits) continue;
    const std::string cause = wrong_amounts(survey, shape, column, digits);
    if (is_settable) {
      throw UsageError{cause, fmt::format("set money_digits = {} under the sink's debezium",
                                          survey.money_digits)};
    }
    const bool is_key = std::ranges::count(shape.key, origin.column) > 0;
    throw UsageError{cause,
                     numeric_fix(shape, column) + (is_key ? "" : exclusion_fix(shape, column))};
  }
}

}  // namespace tidemark
