#include "format/debezium/table_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/numbers.h"
#include "core/text.h"
#include "format/debezium/edits.h"
#include "format/debezium/mongodb/collection_records.h"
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

// The topics that the schemas are named after, and the fields that reroutes add to the key.
struct Lineage {
  std::string first_topic;
  std::string key_topic;
  std::string value_topic;
  std::vector<std::pair<std::string, std::string>> key_fields;
};

Lineage lineage_of(const RecordContext& context, const TableName& name) {
  const RecordOptions& options = context.options;
  const bool names_table = options.topic.uses("table") && !options.topic.uses_columns();
  const std::string own =
      context.topic_before_reroutes(names_table ? options.topic : RecordOptions{}.topic, name);
  Lineage lineage{own, own, own};
  std::string topic = context.topic_before_reroutes(options.topic, name);
  for (const Reroute& reroute : options.reroutes) {
    const std::optional<std::string> moved = reroute.apply(topic);
    if (!moved) continue;
    if (!reroute.key_field.empty()) {
      const auto part =
          reroute.key_match ? reroute.key_match->replace(topic, reroute.key_to) : std::nullopt;
      lineage.key_fields.emplace_back(reroute.key_field, part.value_or(topic));
    }
    topic = legal_topic(*moved);
    if (reroute.schemas != Reroute::Schemas::None) lineage.key_topic = topic;
    if (reroute.schemas == Reroute::Schemas::All) lineage.value_topic = topic;
  }
  return lineage;
}

// Debezium leaves a part that starts with a digit as it is, and then fails in Avro.
std::string schema_name(const RecordOptions& options, std::string_view topic,
                        std::string_view last) {
  std::string name =
      adjust_name(fmt::format("{}.{}", topic, last), options.debezium.schema_names, true);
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

// An added field's index in the source block or in the envelope, and its schema.
std::pair<std::size_t, Schema> find_member(const AddedField& added, Dialect dialect) {
  const Schema parent =
      added.from_source ? source_schema(dialect) : envelope_schema("", {}, dialect);
  const auto member = std::ranges::find(parent.fields, added.member, &Field::name);
  if (member == parent.fields.end()) {
    throw UsageError{
        fmt::format("add_fields or add_headers names source.{}, which this kind of source lacks",
                    added.member),
        "remove it"};
  }
  Schema schema = nullable(member->schema);
  schema.default_value = {};
  return {member - parent.fields.begin(), std::move(schema)};
}

Schema unwrapped_schema(Schema row, const Options& options, Dialect dialect, TablePlan& plan) {
  const auto add = [&](const std::string& name, Schema schema) {
    if (std::ranges::count(row.fields, name, &Field::name) > 0) {
      throw UsageError{
          fmt::format("{} already has a field named {}", plan.table->name.text(), name),
          "rename the column in the sink's shape, or change add_fields"};
    }
    row.fields.emplace_back(name, std::move(schema));
  };
  if (options.deletes == Deletes::Rewrite) add("__deleted", nullable(Kind::String));
  for (const AddedField& added : options.add_fields) {
    auto [place, schema] = find_member(added, dialect);
    add(added.name, std::move(schema));
    plan.added_members.push_back(place);
  }
  for (const AddedField& added : options.add_headers) {
    auto [place, schema] = find_member(added, dialect);
    plan.added_headers.push_back(
        {struct_of("", 0, {{added.name, schema}}), place, header_serializer(options, schema)});
  }
  row.optional = false;
  return row;
}

// A collection's key is one string, whatever columns that is made of.
PartSchemas collection_schemas(const RecordOptions& options, const Lineage& lineage,
                               TablePlan& plan) {
  if (options.format == RecordOptions::Format::Unwrapped) {
    throw UsageError{fmt::format("format row needs fixed columns, and {} is a collection",
                                 plan.table->name.text()),
                     R"(set format = "debezium" or "json")"};
  }
  plan.key_schema =
      struct_of(schema_name(options, lineage.key_topic, "Key"), 0, {{"id", plain(Kind::String)}});
  plan.key.columns = {plan.key_fields.front()};
  plan.value.columns.clear();
  return {plan.key_schema,
          collection_envelope_schema(schema_name(options, lineage.value_topic, "Envelope"))};
}

PartSchemas table_schemas(const RecordContext& context, const Lineage& lineage, TablePlan& plan) {
  const RecordOptions& options = context.options;
  const Names names = options.debezium.field_names;
  plan.key_schema = struct_of(schema_name(options, lineage.key_topic, "Key"), 0,
                              fields_of(*plan.table, plan.key_fields, names));
  plan.key.columns = plan.key_fields;
  const Schema row = nullable(struct_of(schema_name(options, lineage.value_topic, "Value"), 0,
                                        fields_of(*plan.table, plan.value.columns, names)));
  if (options.debezium.deletes == Deletes::EncodedNull)
    plan.deleted_value = std::make_unique<Serializer>(row, plan.topic + "-value",
                                                      serializer_options(context, false));
  return {plan.key_schema,
          options.format == RecordOptions::Format::Unwrapped
              ? unwrapped_schema(row, options.debezium, context.dialect, plan)
              : envelope_schema(schema_name(options, lineage.value_topic, "Envelope"), row,
                                context.dialect)};
}

void add_serializers(const RecordContext& context, TablePlan& plan) {
  const Lineage lineage = lineage_of(context, *plan.name);
  PartSchemas schemas = context.dialect == Dialect::MongoDb
                            ? collection_schemas(context.options, lineage, plan)
                            : table_schemas(context, lineage, plan);
  // A router leaves the key in a header as it was.
  Schema first_key = plan.key_schema;
  first_key.name = schema_name(context.options, lineage.first_topic, "Key");
  plan.key_header = header_serializer(context.options.debezium, std::move(first_key));
  for (const auto& [name, value] : lineage.key_fields) {
    schemas.key.fields.emplace_back(name, plain(Kind::String));
    plan.key.inserted.emplace_back(value);
  }
  apply_edits(context, plan, schemas);
  const auto serializer = [&](const Schema& schema, bool is_key) {
    return std::make_unique<Serializer>(schema, plan.topic + (is_key ? "-key" : "-value"),
                                        serializer_options(context, is_key));
  };
  if (!plan.key.columns.empty()) plan.key.serializer = serializer(schemas.key, true);
  plan.value.serializer = serializer(schemas.value, false);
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
    if (mapping) plan.value.columns.push_back({i, std::move(*mapping)});
  }
  for (const std::size_t i : plan.key_columns) {
    plan.key_fields.push_back({i, map_column_or_text(described(i), options)});
  }
  add_serializers(context, plan);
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
  if (table.key.empty()) return;
  for (const std::size_t column : table.declared_key) {
    if (table.identity_carries(column)) continue;
    throw StopError{
        fmt::format("this format keys {} by {}, which its replica identity lacks, so deletes would "
                    "have a wrong key",
                    table.name.text(), display_identifier(table.columns[column].name)),
        whole_rows_fix(table) + " or name the identity's columns in key in the sink's shape"};
  }
}

Serializer::Options serializer_options(const RecordContext& context, bool for_keys) {
  const RecordOptions& options = context.options;
  return {for_keys ? options.key_encoding : options.value_encoding,
          options.debezium.null_as_default, context.registry};
}

std::unique_ptr<Serializer> header_serializer(const Options& options, Schema schema) {
  if (options.header_encoding == HeaderEncoding::Text) return nullptr;
  const Encoding encoding =
      options.header_encoding == HeaderEncoding::Json ? Encoding::Json : Encoding::JsonWithSchema;
  return std::make_unique<Serializer>(std::move(schema), "",
                                      Serializer::Options{encoding, options.null_as_default});
}

}  // namespace tidemark::debezium
