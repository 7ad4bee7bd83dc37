#include "format/debezium/row_writer.h"

#include <array>

#include "format/debezium/mongodb/collection_records.h"
#include "format/malformed_value.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

void write_missing(Writer& out, const Schema& schema, const Mapping& mapping, Value::Kind why) {
  if (why == Value::Kind::Unchanged && mapping.placeholder) {
    mapping.placeholder(out.present(schema));
  } else if (schema.optional) {
    out.null(schema);
  } else {
    (schema.default_value ? schema.default_value : mapping.zero)(out);
  }
}

void write_column(Writer& out, const Schema& schema, const TablePlan::Mapped& mapped, Row row,
                  const Provenance& from, bool may_give_up) {
  const auto& [column, mapping] = mapped;
  if (!row[column].has_text()) {
    write_missing(out, schema, mapping, row[column].kind());
    return;
  }
  const std::size_t start = out.out().size();
  const Table& table = *from.event->table;
  try {
    mapping.write(out.present(schema), row[column].text());
  } catch (const MalformedValue& expected) {
    throw expected.in(table, table.columns[column]);
  } catch (const CannotConvert& error) {
    if (!may_give_up || !schema.optional) throw error.in(*from.event, table.columns[column]);
    out.out().shrink_to(start);
    out.null(schema);
  }
}

void write_columns(Fields& fields, const std::vector<TablePlan::Mapped>& mapped, Row row,
                   const Provenance& from, bool may_give_up) {
  for (const TablePlan::Mapped& column : mapped)
    write_column(fields.writer(), fields.start(), column, row, from, may_give_up);
}

void write_row_fields(Fields& fields, const TablePlan& plan, Row row, const Provenance& from) {
  write_columns(fields, plan.value.columns, row, from,
                from.context->options.debezium.unconvertible == Unconvertible::Null);
}

void end_with_inserted(Fields& fields, const TablePlan::Part& part) {
  for (const std::optional<std::string>& text : part.inserted)
    text ? fields.next().string(*text) : fields.null();
  fields.end();
}

RecordPart make_extracted(TablePlan::Part& part, Row row, const Provenance& from, Buffer& out,
                          Buffer& scratch) {
  const TablePlan::Mapped& mapped = part.columns.front();
  const Value::Kind kind = row[mapped.column].kind();
  if (kind == Value::Kind::Null || (kind == Value::Kind::Absent && mapped.mapping.schema.optional))
    return part.serializer->serialize_null(out);
  return part.serializer->serialize(out, scratch, [&](Writer& writer) {
    write_column(writer, part.serializer->schema(), mapped, row, from, false);
  });
}

bool is_of_collection(const Provenance& from) { return from.context->dialect == Dialect::MongoDb; }

RecordPart make_collection_key(TablePlan& plan, Row row, const Event& event, Buffer& out,
                               Buffer& scratch) {
  return plan.key.serializer->serialize(out, scratch, [&](Writer& writer) {
    if (plan.key.is_extracted) {
      write_collection_key(writer, plan, row, event);
      return;
    }
    Fields fields{writer, plan.key.serializer->schema()};
    write_collection_key(fields.next(), plan, row, event);
    end_with_inserted(fields, plan.key);
  });
}

RecordPart make_collection_value(TablePlan& plan, const Change& change, Buffer& out,
                                 Buffer& scratch) {
  TablePlan::Part& part = plan.value;
  if (part.is_extracted && !has_document(*plan.table, change.after))
    return part.serializer->serialize_null(out);
  return part.serializer->serialize(out, scratch, [&](Writer& writer) {
    if (part.is_extracted) {
      write_document(writer, *plan.table, change.after);
      return;
    }
    Fields fields{writer, part.serializer->schema()};
    write_collection_envelope(fields, change);
    end_with_inserted(fields, part);
  });
}

// Where `op` stands in the envelope. The clocks follow it.
constexpr std::size_t kPlaceOfOp = 4;
constexpr std::size_t kEnvelopeFields = 8;

void write_envelope_member(Fields& fields, std::size_t member, const Change& change) {
  constexpr std::array kClockUnits{1'000'000, 1000, 1};
  if (member == kPlaceOfOp) {
    fields.next().string(change.op);
  } else {
    fields.next().integer(change.from.now_ns / kClockUnits.at(member - kPlaceOfOp - 1));
  }
}

void write_added(Fields& fields, const AddedField& added, std::size_t member,
                 const Change& change) {
  added.from_source ? write_source_member(fields, member, change.from)
                    : write_envelope_member(fields, member, change);
}

void write_envelope(Fields& fields, const TablePlan& plan, const Change& change) {
  for (const Row row : {change.before, change.after}) {
    if (row.empty()) {
      fields.null();
      continue;
    }
    Fields image = fields.nested();
    write_row_fields(image, plan, row, change.from);
    image.end();
  }
  write_source(fields, change.from);
  write_transaction_block(fields, change.from);
  for (std::size_t i = kPlaceOfOp; i < kEnvelopeFields; ++i)
    write_envelope_member(fields, i, change);
}

void write_unwrapped(Fields& fields, const TablePlan& plan, const Change& change) {
  const Options& options = change.from.context->options.debezium;
  const bool deleted = change.after.empty();
  write_row_fields(fields, plan, deleted ? change.before : change.after, change.from);
  if (options.deletes == Deletes::Rewrite) fields.next().string(deleted ? "true" : "false");
  for (std::size_t i = 0; i < options.add_fields.size(); ++i)
    write_added(fields, options.add_fields[i], plan.added_members[i], change);
}

}  // namespace

RecordPart make_key(TablePlan& plan, Row row, const Provenance& from, Buffer& out,
                    Buffer& scratch) {
  if (is_of_collection(from)) return make_collection_key(plan, row, *from.event, out, scratch);
  if (plan.key.is_extracted) return make_extracted(plan.key, row, from, out, scratch);
  return plan.key.serializer->serialize(out, scratch, [&](Writer& writer) {
    Fields fields{writer, plan.key.serializer->schema()};
    write_columns(fields, plan.key.columns, row, from, false);
    end_with_inserted(fields, plan.key);
  });
}

RecordPart make_value(TablePlan& plan, const Change& change, Buffer& out, Buffer& scratch) {
  if (is_of_collection(change.from)) return make_collection_value(plan, change, out, scratch);
  TablePlan::Part& part = plan.value;
  const bool is_unwrapped = change.from.context->options.format == RecordOptions::Format::Unwrapped;
  if (part.is_extracted && is_unwrapped)
    return make_extracted(part, change.after.empty() ? change.before : change.after, change.from,
                          out, scratch);
  if (part.is_extracted && change.after.empty()) return part.serializer->serialize_null(out);
  return part.serializer->serialize(out, scratch, [&](Writer& writer) {
    Fields fields{writer, part.serializer->schema()};
    if (part.is_extracted) {
      write_row_fields(fields, plan, change.after, change.from);
      fields.end();
      return;
    }
    is_unwrapped ? write_unwrapped(fields, plan, change) : write_envelope(fields, plan, change);
    end_with_inserted(fields, part);
  });
}

void write_key_header(const TablePlan& plan, Row row, const Provenance& from, Buffer& out,
                      Buffer& scratch) {
  const auto write = [&](Writer& writer) {
    Fields fields{writer, plan.key_schema};
    is_of_collection(from) ? write_collection_key(fields.next(), plan, row, *from.event)
                           : write_columns(fields, plan.key_fields, row, from, false);
    fields.end();
  };
  if (plan.key_header) {
    plan.key_header->serialize(out, scratch, write);
    return;
  }
  HeaderWriter writer{{out, scratch}};
  write(writer);
}

std::optional<std::string_view> make_added_header(const TablePlan& plan, std::size_t index,
                                                  const Change& change, Buffer& out,
                                                  Buffer& scratch) {
  const TablePlan::Header& header = plan.added_headers[index];
  const auto write = [&](Writer& writer) {
    Fields fields{writer, header.schema};
    write_added(fields, change.from.context->options.debezium.add_headers[index], header.member,
                change);
  };
  if (header.serializer) {
    JsonFieldWriter json{{out, scratch}};
    return header.serializer->serialize(out, scratch, [&](const Writer&) { write(json); }).bytes;
  }
  out.clear();
  BareFieldWriter text{{out, scratch}};
  write(text);
  return text.is_null() ? std::nullopt : std::optional{out.view()};
}

}  // namespace tidemark::debezium
