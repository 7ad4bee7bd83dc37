#include "format/debezium/mongodb/collection_records.h"

#include "core/numbers.h"
#include "format/debezium/mongodb/java_text.h"
#include "format/debezium/mongodb/respell.h"
#include "format/json_members.h"
#include "format/json_values.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

Schema json_text_schema() { return nullable(named(Kind::String, "io.debezium.data.Json")); }

Schema update_description_schema() {
  const std::string package = "io.debezium.connector.mongodb.changestream.";
  const Schema truncated =
      struct_of(package + "truncatedarray", 1,
                {{"field", plain(Kind::String)}, {"size", plain(Kind::Int32)}});
  return nullable(struct_of(package + "updatedescription", 1,
                            {{"removedFields", nullable(array_of(plain(Kind::String)))},
                             {"updatedFields", json_text_schema()},
                             {"truncatedArrays", nullable(array_of(truncated))}}));
}

void write_column(Buffer& out, const Column& column, Value value, Spelling spelling) {
  if (!value.has_text()) {
    out.append("null");
    return;
  }
  Buffer json;
  const JsonValueWriter write_json = json_value_writer(column.type->kind);
  write_json(json, value.text(), *column.type);
  respell(out, json.view(), spelling);
}

// Starts a member of the object that `out` is in.
void write_name(Buffer& out, std::string_view name) {
  if (!out.view().ends_with('{')) out.append(',');
  write_driver_string(out, name);
  out.append(": ");
}

void write_member(Buffer& out, const Column& column, Value value, Spelling spelling) {
  write_name(out, column.name);
  write_column(out, column, value, spelling);
}

// A row that was read has its document, which is asked for nothing but the types.
NumberTypes key_types(const Event& event, std::string_view id) {
  if (event.op != Op::Read) return NumberTypes{event.wal_record.offset()};
  const std::optional<std::size_t> column = event.table->bson_column();
  if (!column || !event.new_row[*column].has_text()) return {};
  const std::string_view document = event.new_row[*column].text();
  constexpr std::string_view kStart = R"({"_id":)";
  const bool is_spelled_alike = document.starts_with(kStart) &&
                                document.substr(kStart.size()).starts_with(id) &&
                                document.substr(kStart.size() + id.size()).starts_with(',');
  return is_spelled_alike && !id.starts_with('{')
             ? NumberTypes{}
             : NumberTypes::of(raw_member(document, R"("_id")"));
}

bool is_json_id(std::string_view id) {
  if (id.starts_with('{') || id.starts_with('"')) return is_json(id);
  return id == "true" || id == "false" || id == "null" || parse_integer<std::int64_t>(id);
}

// From the column and never from the document, so that a hash of the key hides it.
void write_id(Buffer& out, std::string_view id, const Event& event) {
  if (has_shape(id, "ffffffffffffffffffffffff")) {
    out.append(R"({"$oid": ")");
    out.append(id);
    out.append(R"("})");
  } else if (is_json_id(id)) {
    respell(out, id, Spelling::Key, key_types(event, id));
  } else {
    write_driver_string(out, id);
  }
}

// Whatever a shape calls it, the source's first column is `_id`.
bool is_id(const Column& column) { return column.number == 1; }

// A document that a mask has turned into text counts too.
bool is_computed(const Column& column) {
  return !is_id(column) && column.type->source_name != kBson;
}

// A computed column takes the place of a member that has its name.
void write_uncomputed_members(Buffer& out, std::string_view document, const Table& table) {
  const std::vector<std::string_view> parts = split_json(document);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    const std::string name = unquoted_json(parts[i]);
    if (const auto column = table.find(name); column && is_computed(table.columns[*column]))
      continue;
    write_name(out, name);
    respell(out, parts[i + 1], Spelling::Document);
  }
}

// Debezium has null for an empty list.
template <typename WriteItem>
void write_list(Fields& fields, std::string_view array, WriteItem write_item) {
  const auto items = array.starts_with('[') ? split_json(array) : std::vector<std::string_view>{};
  if (items.empty()) {
    fields.null();
    return;
  }
  const Schema& list = fields.start();
  Writer& out = fields.writer().present(list);
  out.begin_items(list, items.size());
  for (const std::string_view& item : items) {
    out.item(list, &item == &items.front());
    write_item(out, list.parts[0], item);
  }
  out.end_items(list);
}

void write_update_description(Fields& envelope, std::string_view json) {
  if (json.empty()) {
    envelope.null();
    return;
  }
  Fields fields = envelope.nested();
  write_list(fields, raw_member(json, R"("removedFields")"),
             [](Writer& out, const Schema& /*schema*/, std::string_view name) {
               out.string(unquoted_json(name));
             });
  Buffer& updated = fields.writer().fresh_scratch();
  respell(updated, raw_member(json, R"("updatedFields")"), Spelling::UpdatedFields);
  fields.next().string(updated.view());
  write_list(
      fields, raw_member(json, R"("truncatedArrays")"),
      [](Writer& out, const Schema& schema, std::string_view array) {
        Fields entry{out, schema};
        entry.next().string(unquoted_json(raw_member(array, R"("field")")));
        entry.next().integer(parse_integer<int>(raw_member(array, R"("newSize")")).value_or(0));
        entry.end();
      });
  fields.end();
}

}  // namespace

Schema collection_envelope_schema(std::string name) {
  return struct_of(std::move(name), 0,
                   {{"before", json_text_schema()},
                    {"after", json_text_schema()},
                    {"updateDescription", update_description_schema()},
                    {"source", source_schema(Dialect::MongoDb)},
                    {"op", nullable(Kind::String)},
                    {"ts_ms", nullable(Kind::Int64)},
                    {"transaction", transaction_block_schema()}});
}

void write_collection_key(Writer& out, const TablePlan& plan, Row row, const Event& event) {
  const std::vector<Column>& columns = plan.table->columns;
  const std::size_t first = plan.key_columns.front();
  Buffer& text = out.fresh_scratch();
  if (plan.key_columns.size() > 1) {
    text.append('{');
    for (const std::size_t i : plan.key_columns)
      write_member(text, columns[i], row[i], Spelling::Key);
    text.append('}');
  } else if (!is_id(columns[first])) {
    write_column(text, columns[first], row[first], Spelling::Key);
  } else {
    write_id(text, row[first].text(), event);
  }
  out.string(text.view());
}

bool has_document(const Table& table, Row row) {
  if (row.empty()) return false;
  if (const std::optional<std::size_t> column = table.bson_column()) return row[*column].has_text();
  return std::ranges::all_of(row, &Value::is_known);
}

void write_document(Writer& out, const Table& table, Row row) {
  Buffer& text = out.fresh_scratch();
  const std::optional<std::size_t> column = table.bson_column();
  const std::string_view document = column ? row[*column].text() : "{}";
  if (std::ranges::none_of(table.columns, is_computed)) {
    respell(text, document, Spelling::Document);
    out.string(text.view());
    return;
  }
  text.append('{');
  write_uncomputed_members(text, document, table);
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (is_computed(table.columns[i]) && !table.columns[i].key_only && row[i].is_known())
      write_member(text, table.columns[i], row[i], Spelling::Document);
  }
  text.append('}');
  out.string(text.view());
}

void write_collection_envelope(Fields& fields, const Change& change) {
  const Event& event = *change.from.event;
  for (const Row row : {change.before, change.after})
    has_document(*event.table, row) ? write_document(fields.next(), *event.table, row)
                                    : fields.null();
  write_update_description(fields, change.op == "u" ? event.update_description : "");
  write_source(fields, change.from);
  fields.next().string(change.op);
  fields.next().integer(change.from.now_ns / 1'000'000);
  write_transaction_block(fields, change.from);
}

}  // namespace tidemark::debezium
