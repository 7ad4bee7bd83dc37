#include "format/debezium/table_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"
#include "core/text.h"
#include "format/debezium/source_block.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

std::string adjust_name(const std::string& name, Names mode, bool dotted) {
  if (mode == Names::None) return name;
  std::string adjusted;
  for (const char16_t unit : utf16(name)) {
    const char c = unit < 0x80 ? static_cast<char>(unit) : '\0';
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    const bool may_follow = is_digit(c) || (dotted && c == '.');
    if (is_letter || (may_follow && !adjusted.empty())) {
      adjusted += c;
    } else if (mode == Names::AvroUnicode) {
      adjusted += fmt::format("_u{}{:x}", unit < 0x100 ? "00" : "", static_cast<unsigned>(unit));
    } else {
      adjusted += '_';
      if (is_digit(c)) adjusted += c;
    }
  }
  return adjusted;
}

// Debezium leaves a part that starts with a digit as it is, and then fails in Avro.
std::string schema_name(const RecordContext& context, const Table& table, std::string_view last) {
  const RecordOptions& options = context.options;
  const TextTemplate form = options.topic.uses("table") ? options.topic : RecordOptions{}.topic;
  std::string name =
      adjust_name(fmt::format("{}.{}", context.topic(form, context.tables.at(table.id).name), last),
                  options.debezium.schema_names, true);
  if (options.key_encoding != Encoding::Avro && options.value_encoding != Encoding::Avro)
    return name;
  for (std::size_t i = 1; i < name.size(); ++i) {
    if (name[i - 1] == '.' && (is_digit(name[i]) || name[i] == '.')) name.insert(i, 1, '_');
  }
  return name;
}

std::vector<Field> fields_of(const Table& table, const std::vector<TablePlan::Mapped>& mapped,
                             Names mode) {
  std::vector<Field> fields;
  std::set<std::string> names;
  for (const auto& [column, mapping] : mapped) {
    fields.emplace_back(adjust_name(table.columns[column].name, mode, false), mapping.schema);
    if (names.insert(fields.back().name).second) continue;
    throw UsageError{fmt::format("two columns of {} would both be written as {}", table.name.text(),
                                 fields.back().name),
                     R"(rename one in the sink's shape, or set field_names = "avro_unicode")"};
  }
  return fields;
}

Schema envelope_schema(std::string name, const Schema& row, Dialect dialect) {
  return struct_of(std::move(name), 2,
                   {{"before", row},
                    {"after", row},
                    {"source", source_schema(dialect)},
                    {"transaction", transaction_block_schema()},
                    {"op", plain(Kind::String)},
                    {"ts_ms", nullable(Kind::Int64)},
                    {"ts_us", nullable(Kind::Int64)},
                    {"ts_ns", nullable(Kind::Int64)}});
}

Schema unwrapped_schema(Schema row, const Options& options, Dialect dialect, TablePlan& plan) {
  const auto add = [&](const std::string& name, Schema schema) {
    if (std::ranges::count(row.fields, name, &Field::name) > 0) {
      throw UsageError{
          fmt::format("{} already has a field named {}", plan.table->name.text(), name),
          "rename the column in the sink's shape, or change add_fields"};
    }
    schema.default_value = {};
    row.fields.emplace_back(name, nullable(std::move(schema)));
  };
  if (options.deletes == Deletes::Rewrite) add("__deleted", plain(Kind::String));
  const Schema envelope = envelope_schema("", row, dialect);
  for (const AddedField& added : options.add_fields) {
    const std::vector<Field>& members =
        (added.from_source ? source_schema(dialect) : envelope).fields;
    const auto member = std::ranges::find(members, added.member, &Field::name);
    if (member == members.end())
      throw UsageError{
          fmt::format("add_fields names source.{}, which this kind of source lacks", added.member),
          "remove it"};
    add(added.name, member->schema);
    plan.added_members.push_back(static_cast<std::size_t>(member - members.begin()));
  }
  row.optional = false;
  return row;
}

}  // namespace

TablePlan plan_table(const RecordContext& context, const Table& table,
                     std::set<std::size_t> once_nullable) {
  const Options& options = context.options.debezium;
  TablePlan plan{.table = table.shared_from_this(),
                 .name = &context.tables.at(table.id).name,
                 .topic = context.topic_of(table),
                 .key_columns = table.declared_key.empty() ? table.key : table.declared_key,
                 .once_nullable = std::move(once_nullable)};
  const auto described = [&](std::size_t i) {
    Column column = table.columns[i];
    column.nullable = column.nullable || plan.once_nullable.contains(i);
    return column;
  };
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    if (!described(i).nullable) plan.required_columns.push_back(i);
    auto mapping = table.columns[i].key_only ? std::nullopt : map_column(described(i), options);
    if (mapping) plan.row_fields.push_back({i, std::move(*mapping)});
  }
  for (const std::size_t i : plan.key_columns) {
    plan.key_fields.push_back({i, map_column_or_text(described(i), options)});
  }

  if (!plan.key_fields.empty()) {
    plan.key = std::make_unique<Serializer>(
        struct_of(schema_name(context, table, "Key"), 0,
                  fields_of(table, plan.key_fields, options.field_names)),
        plan.topic + "-key", serializer_options(context, true));
  }
  const Schema row = nullable(struct_of(schema_name(context, table, "Value"), 0,
                                        fields_of(table, plan.row_fields, options.field_names)));
  plan.value = std::make_unique<Serializer>(
      context.options.format == RecordOptions::Format::Unwrapped
          ? unwrapped_schema(row, options, context.dialect, plan)
          : envelope_schema(schema_name(context, table, "Envelope"), row, context.dialect),
      plan.topic + "-value", serializer_options(context, false));
  if (options.deletes == Deletes::EncodedNull) {
    plan.deleted_value = std::make_unique<Serializer>(row, plan.topic + "-value",
                                                      serializer_options(context, false));
  }
  return plan;
}

void require_usable_key(const Table& table) {
  if (table.deferrable_key) {
    throw StopError{
        fmt::format("the primary key of {} is deferrable, so a swap of two keys would leave a "
                    "tombstone on one of them",
                    table.name.text()),
        "if keys are never swapped, name its columns in key in the sink's shape"};
  }
  if (table.logs_whole_rows || table.key.empty()) return;
  for (const std::size_t column : table.declared_key) {
    if (std::ranges::count(table.key, column) > 0) continue;
    throw StopError{
        fmt::format("this format keys {} by {}, which its replica identity lacks, so deletes would "
                    "have a wrong key",
                    table.name.text(), display_identifier(table.columns[column].name)),
        fmt::format(
            "ALTER TABLE {} REPLICA IDENTITY FULL; or name the identity's columns in key in "
            "the sink's shape",
            table.name.sql())};
  }
}

Serializer::Options serializer_options(const RecordContext& context, bool for_keys) {
  const RecordOptions& options = context.options;
  return {for_keys ? options.key_encoding : options.value_encoding,
          options.debezium.null_as_default, context.registry};
}

}  // namespace tidemark::debezium
