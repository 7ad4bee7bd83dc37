#include "transform/rule_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/column_mask.h"
#include "config/inherited_rules.h"
#include "config/shape_plan.h"
#include "core/text.h"
#include "os/log.h"
#include "transform/expression_inputs.h"

namespace tidemark {
namespace {

// Throws unless the table's changes carry these columns' old values. `subject` names what needs
// them.
void require_old_values(const SurveyedTable& table, const std::vector<std::size_t>& columns,
                        std::string_view subject) {
  const Table& shape = *table.shape;
  if (table.is_document()) {
    throw UsageError{fmt::format("{} needs old rows, which document {} does not have", subject,
                                 shape.name.text()),
                     "list other tables in that rule"};
  }
  for (const std::size_t column : columns) {
    if (shape.identity_carries(column)) continue;
    throw StopError{
        fmt::format("{} needs the old value of {}, which the {} of {} lacks", subject,
                    display_identifier(shape.columns[column].name),
                    shape.dialect == Dialect::MongoDb ? "change stream" : "replica identity",
                    shape.name.text()),
        whole_rows_fix(shape)};
  }
}

void check_paths(const ShapeRule& rule, const Table& shape) {
  for (const auto& [pattern, hiding] : rule.json_hidings) {
    for (const std::size_t i : columns_named({pattern}, shape)) {
      const Column& column = shape.columns[i];
      if (may_hold_json(*column.type)) continue;
      throw UsageError{
          fmt::format("shape has a path into {} of {}, which is {} and not JSON",
                      display_identifier(column.name), shape.name.text(), column.type->name),
          "exclude or mask the whole column"};
    }
  }
}

void check_changed(const ShapeRule& rule, const std::vector<const SurveyedTable*>& tables) {
  for (const NamePattern& pattern : rule.changed) {
    if (std::ranges::any_of(tables, [&](const SurveyedTable* t) {
          return !columns_named({pattern}, *t->shape).empty();
        }))
      continue;
    throw UsageError{
        fmt::format("changed names column {}, which none of its tables has", pattern.name),
        "correct the name, or remove it"};
  }
  for (const SurveyedTable* const table : tables) {
    const std::vector<std::size_t> columns = columns_named(rule.changed, *table->shape);
    if (columns.empty()) {
      throw UsageError{
          fmt::format("{} has none of the columns in changed, so no update of it would be sent",
                      table->shape->name.text()),
          "list the rule's own tables in its key tables"};
    }
    require_old_values(*table, columns, "changed");
  }
}

[[noreturn]] void refuse_column(const Expression& expression, const std::string& name,
                                const Table& shape) {
  if (shape.find(name)) {
    expression.setting.reject(
        fmt::format("reads {}, which the shape excludes from {}", name, shape.name.text()),
        "send that column or mask it; an expression sees only what the sink may");
  }
  if (shape.bson_column()) {
    expression.setting.reject(
        fmt::format("reads {}, which is no column of {}", name, shape.name.text()),
        fmt::format("write a field as row.document.{}", name));
  }
  expression.setting.reject(fmt::format("reads {}, which {} lacks", name, shape.name.text()),
                            "correct the name; or take it out, if the column has been dropped; or "
                            "list the rule's own tables in its key tables");
}

// An expression that asks for the table's name may read a column that only some of the tables have.
void check_expression(const Expression& expression, const std::vector<ShapeRule>& rules,
                      const std::vector<const SurveyedTable*>& tables) {
  std::set<std::string> names = expression.row_columns;
  names.insert(expression.old_columns.begin(), expression.old_columns.end());
  std::set<std::string> unseen = names;
  for (const SurveyedTable* const table : tables) {
    const Table& shape = *table->shape;
    const ShapePlan plan = plan_shape(rules, shape, shape);
    std::vector<std::size_t> old_columns;
    for (const std::string& name : names) {
      const auto input = plan.inputs.find(name);
      if (input == plan.inputs.end()) {
        if (!expression.reads_table_name) refuse_column(expression, name, shape);
        continue;
      }
      unseen.erase(name);
      if (expression.old_columns.contains(name)) old_columns.push_back(input->second.origin.column);
    }
    if (!old_columns.empty()) require_old_values(*table, old_columns, expression.setting.place());
  }
  if (!unseen.empty()) refuse_column(expression, *unseen.begin(), *tables.front()->shape);
}

// The columns that the sink gets unmasked, by their names in the source.
std::set<std::string> columns_sent_whole(const ShapePlan& plan) {
  std::set<std::string> names;
  for (std::size_t i = 0; i < plan.origins.size(); ++i) {
    const ShapePlan::Origin& origin = plan.origins[i];
    if (!origin.computed && !origin.mask && origin.json_hidings.empty() &&
        !plan.shaped->columns[i].key_only)
      names.insert(plan.source->columns[origin.column].name);
  }
  return names;
}

bool is_included(const std::vector<ShapeRule>& rules, const Table& shape, std::size_t column) {
  return std::ranges::any_of(rules, [&](const ShapeRule& rule) {
    return (rule.applies_to(shape) || applies_to_an_original(rule, shape)) &&
           std::ranges::count(columns_named(rule.include, shape), column) > 0;
  });
}

// PostgreSQL stores a value apart once its row passes about 2 kB, and takes the largest first.
bool may_be_toasted(const Column& column) {
  constexpr std::int32_t kShortText = 500;
  constexpr std::array kShortTypes{"uuid", "inet", "cidr", "macaddr", "macaddr8", "money",
                                   "name", "char", "oid",  "timetz",  "point",    "pg_lsn"};
  const Type& type = *column.type;
  if (type.kind == TypeKind::Json || type.kind == TypeKind::Bytea || type.kind == TypeKind::Array)
    return true;
  if (type.kind != TypeKind::Text || type.labels) return false;
  if (type.standard_name != "varchar" && type.standard_name != "bpchar")
    return std::ranges::count(kShortTypes, type.standard_name) == 0;
  const std::int32_t limit = std::max(column.type_modifier, type.domain_modifier);
  return limit < 0 || limit > kShortText;
}

void warn_of_large_inputs(const std::string& sink, const ShapePlan& plan) {
  const Table& table = *plan.source;
  std::set<std::string> names;
  for (const Expression* const expression : expressions_of(plan)) {
    for (const std::size_t i : inputs_beyond_key(*expression, plan)) {
      if (may_be_toasted(table.columns[i])) names.insert(display_identifier(table.columns[i].name));
    }
  }
  if (names.empty()) return;
  log::warn_once(
      fmt::format("sink {}: its expressions read {} of {}; an update leaves out a large (TOAST) "
                  "value that it does not change, and is then a bad row if it is under a savepoint "
                  "or its row soon changes again",
                  sink, join(std::vector<std::string>{names.begin(), names.end()}),
                  table.name.text()),
      "if such values can exceed 2 kB: " + whole_rows_fix(table));
}

void refuse_filter_of_lookups(const ShapePlan& plan) {
  for (const auto& filter : plan.filters) {
    if (inputs_beyond_key(*filter, plan).empty()) continue;
    throw StopError{
        fmt::format("{} needs the document as each update left it, which the change stream of {} "
                    "lacks",
                    filter->setting.place(), plan.source->name.text()),
        whole_rows_fix(*plan.source)};
  }
}

}  // namespace

void require_no_chance_filter(const SinkConfig& sink, const Table& outbox) {
  const auto names_it = [&](const TablePattern& pattern) {
    return pattern.exact() && is_or_was_among(outbox, {pattern});
  };
  for (const ShapeRule& rule : sink.shape) {
    if (!rule.applies_to(outbox) || std::ranges::any_of(rule.tables, names_it)) continue;
    const std::string harm = fmt::format("would filter the outbox {} too", outbox.name.text());
    const std::string fix = "list the tables to filter by their names, under tables in that rule";
    if (rule.where) rule.where->setting.reject(harm, fix);
    if (!rule.operations.has(Op::Insert))
      throw UsageError{"a shape rule whose operations lack insert " + harm, fix};
  }
}

void require_updates_to_be_judgeable(const SinkConfig& log_sink, const Table& table) {
  if (table.logs_whole_rows || table.key.empty() ||
      std::ranges::none_of(log_sink.shape, &ShapeRule::reads_values) ||
      !operations_of(log_sink.shape, table).has(Op::Update))
    return;
  const ShapePlan plan = plan_shape(log_sink.shape, table, table);
  if (table.dialect == Dialect::MongoDb) refuse_filter_of_lookups(plan);
  if (table.dialect == Dialect::Postgres) warn_of_large_inputs(log_sink.name, plan);
}

void require_no_generated_leak(const SinkConfig& sink, const Survey& survey,
                               const SurveyedTable& table) {
  const Table& shape = *table.shape;
  if (table.gone_at || table.is_document() ||
      std::ranges::none_of(sink.shape, &ShapeRule::hides_columns))
    return;
  const auto is_generated = [&](const Column& column) {
    return !survey.inputs_of(shape, column).empty();
  };
  if (std::ranges::none_of(shape.columns, is_generated)) return;
  const std::set<std::string> sent = columns_sent_whole(plan_shape(sink.shape, shape, shape));
  for (std::size_t i = 0; i < shape.columns.size(); ++i) {
    const Column& column = shape.columns[i];
    if (!sent.contains(column.name) || is_included(sink.shape, shape, i)) continue;
    for (const std::string& input : survey.inputs_of(shape, column)) {
      if (sent.contains(input) || !shape.find(input)) continue;
      const std::string name = display_identifier(column.name);
      throw UsageError{fmt::format("column {} of {} is generated from {}, which is hidden", name,
                                   shape.name.text(), display_identifier(input)),
                       fmt::format("exclude or mask {} too; or to send it, list it under include "
                                   "with the other columns to send",
                                   name)};
    }
  }
}

void require_rules_to_work(const SinkConfig& sink,
                           const std::vector<const SurveyedTable*>& tables) {
  for (const ShapeRule& rule : sink.shape) {
    if (!rule.reads_values() && rule.json_hidings.empty()) continue;
    std::vector<const SurveyedTable*> own;
    std::ranges::copy_if(tables, std::back_inserter(own), [&](const SurveyedTable* table) {
      return !table->gone_at && rule.applies_to(*table->shape);
    });
    if (own.empty()) continue;
    for (const SurveyedTable* const table : own) check_paths(rule, *table->shape);
    if (!rule.changed.empty()) check_changed(rule, own);
    if (rule.where) check_expression(*rule.where, sink.shape, own);
    for (const ComputedColumn& column : rule.computed)
      check_expression(*column.value, sink.shape, own);
  }
}

}  // namespace tidemark
