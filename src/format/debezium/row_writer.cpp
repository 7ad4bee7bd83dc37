#include "format/debezium/row_writer.h"

#include <array>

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

void write_columns(Fields& fields, const std::vector<TablePlan::Mapped>& mapped, Row row,
                   const Provenance& from, bool may_give_up) {
  Writer& out = fields.writer();
  for (const auto& [column, mapping] : mapped) {
    const Schema& schema = fields.start();
    if (!row[column].has_text()) {
      write_missing(out, schema, mapping, row[column].kind());
      continue;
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
}

void write_row_fields(Fields& fields, const TablePlan& plan, Row row, const Provenance& from) {
  write_columns(fields, plan.row_fields, row, from,
                from.context->options.debezium.unconvertible == Unconvertible::Null);
}

// Where `op` stands in the envelope. The clocks follow it.
constexpr std::size_t kPlaceOfOp = 4;

void write_envelope_member(Fields& fields, std::size_t member, const Change& change) {
  constexpr std::array kClockUnits{1'000'000, 1000, 1};
  if (member == kPlaceOfOp) {
    fields.next().string(change.op);
  } else {
    fields.next().integer(change.from.now_ns / kClockUnits.at(member - kPlaceOfOp - 1));
  }
}

}  // namespace

void write_key(Writer& out, const TablePlan& plan, Row row, const Provenance& from) {
  Fields fields{out, plan.key->schema()};
  write_columns(fields, plan.key_fields, row, from, false);
  fields.end();
}

void write_envelope(Writer& out, const TablePlan& plan, const Change& change) {
  const Schema& schema = plan.value->schema();
  Fields fields{out, schema};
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
  for (std::size_t i = kPlaceOfOp; i < schema.fields.size(); ++i)
    write_envelope_member(fields, i, change);
  fields.end();
}

void write_unwrapped(Writer& out, const TablePlan& plan, const Change& change) {
  const Options& options = change.from.context->options.debezium;
  const bool deleted = change.after.empty();
  Fields fields{out, plan.value->schema()};
  write_row_fields(fields, plan, deleted ? change.before : change.after, change.from);
  if (options.deletes == Deletes::Rewrite) fields.next().string(deleted ? "true" : "false");
  for (std::size_t i = 0; i < options.add_fields.size(); ++i) {
    if (options.add_fields[i].from_source) {
      write_source_member(fields, plan.added_members[i], change.from);
    } else {
      write_envelope_member(fields, plan.added_members[i], change);
    }
  }
  fields.end();
}

}  // namespace tidemark::debezium
