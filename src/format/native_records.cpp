#include "format/native_records.h"

#include "format/json_text.h"

namespace tidemark {
namespace {

using Role = Record::Role;

template <typename TextOf>
std::vector<std::string> by_table_id(const RecordContext& context, TextOf text_of) {
  std::vector<std::string> texts(context.tables.empty() ? 0 : context.tables.rbegin()->first + 1);
  for (const auto& [id, table] : context.tables) texts[id] = text_of(table);
  return texts;
}

}  // namespace

NativeRecords::NativeRecords(const RecordContext& context)
    : options_{context.options},
      events_{by_table_id(context, [](const auto& table) { return table.name.table; })},
      outbox_{context},
      topics_{by_table_id(context, [&](const auto& t) { return context.topic_of(*t.shape); })},
      transaction_topic_{context.topic(options_.transaction_topic)},
      message_topic_{context.topic(options_.message_topic)} {}

void NativeRecords::encode(const Event& event, std::string_view route, SourceRows& source,
                           RecordOutput& out) {
  if (event.table != nullptr && event.op != Op::Outbox)
    topic_ = route.empty() ? topics_[event.table->id] : route;
  if (event.op == Op::Outbox) {
    outbox_.encode(event, {}, out);
  } else if (event.op == Op::Schema) {
    out.add({.topic = topic_, .role = Role::Truncate, .value = whole(event)});
  } else if (event.table != nullptr) {
    encode_change(event, source, out);
  } else if (event.op == Op::Message) {
    const std::string prefix = json_string(event.new_row[0].text());
    out.add({.topic = message_topic_, .key = {prefix}, .value = whole(event)});
  } else if (options_.transaction_events) {
    out.add({.topic = transaction_topic_, .value = whole(event)});
  }
}

void NativeRecords::encode_change(const Event& event, SourceRows& source, RecordOutput& out) {
  using Toast = RecordOptions::Toast;
  if (event.op == Op::Truncate && options_.truncates == RecordOptions::Truncates::Skip) return;
  const Table& table = *event.table;
  const bool moves = event.changes(table.key);
  if (options_.format == RecordOptions::Format::Keys) {
    if (moves) add_brief(Op::Delete, table, event.old_row, out);
    add_brief(moves ? Op::Insert : event.op, table, event.keyed_row(), out);
    return;
  }

  // An update that brings a row inside a row filter arrives as an insert, but with an update's
  // holes. A reader that never had the row could not fill them, nor could one of another partition.
  const bool is_new_to_reader = event.op == Op::Insert || (moves && options_.partitioned);
  Event filled = event;
  if (event.op != Op::Read &&
      (options_.toast == Toast::Read || (options_.toast == Toast::Mark && is_new_to_reader))) {
    filled.new_row = source.complete(event, event.unchanged_columns()).value_or(event.new_row);
  }
  if (moves) add_tombstone(table, event.old_row, out);
  Record record = keyed_record(table, event.keyed_row());
  record.value = whole(filled);
  out.add(record);
  if (event.op == Op::Delete) add_tombstone(table, event.old_row, out);
}

void NativeRecords::add_brief(Op op, const Table& table, Row row, RecordOutput& out) {
  Record record = keyed_record(table, row);
  value_.clear();
  events_.encode_brief(op, table, row, value_);
  record.value = {value_.view()};
  out.add(record);
  if (op == Op::Delete) add_tombstone(table, row, out);
}

void NativeRecords::add_tombstone(const Table& table, Row row, RecordOutput& out) {
  if (!options_.tombstones) return;
  Record record = keyed_record(table, row);
  record.role = Role::Tombstone;
  if (record.key.bytes) out.add(record);
}

Record NativeRecords::keyed_record(const Table& table, Row row) {
  Record record{.topic = topic_, .role = row.empty() ? Role::Truncate : Role::Change};
  key_.clear();
  if (options_.shows_keys && events_.encode_key(table, row, key_)) record.key = {key_.view()};
  return record;
}

RecordPart NativeRecords::whole(const Event& event) {
  value_.clear();
  events_.encode(event, value_);
  return {value_.view()};
}

}  // namespace tidemark
