#include "format/debezium/side_records.h"

#include "format/debezium/java_order.h"
#include "format/debezium/table_plan.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

Schema common_struct(const std::string& name, std::vector<Field> fields) {
  return struct_of("io.debezium.connector.common." + name, 1, std::move(fields));
}

Schema postgres_struct(const std::string& name, std::vector<Field> fields) {
  return struct_of("io.debezium.connector.postgresql." + name, 1, std::move(fields));
}

Schema boundary_schema() {
  const Schema count =
      struct_of("event.collection", 1,
                {{"data_collection", plain(Kind::String)}, {"event_count", plain(Kind::Int64)}});
  return common_struct("TransactionMetadataValue",
                       {{"status", plain(Kind::String)},
                        {"id", plain(Kind::String)},
                        {"event_count", nullable(Kind::Int64)},
                        {"data_collections", nullable(array_of(nullable(count)))},
                        {"ts_ms", plain(Kind::Int64)}});
}

Schema message_schema(const Schema& content) {
  return postgres_struct(
      "MessageValue", {{"op", plain(Kind::String)},
                       {"ts_ms", nullable(Kind::Int64)},
                       {"source", source_schema(Dialect::Postgres)},
                       {"transaction", transaction_block_schema()},
                       {"message", postgres_struct("Message", {{"prefix", nullable(Kind::String)},
                                                               {"content", nullable(content)}})}});
}

void write_counts(Fields& fields,
                  const std::vector<std::pair<const TableName*, std::int64_t>>& by_table) {
  std::vector<std::pair<std::string, std::int64_t>> counts;
  counts.reserve(by_table.size());
  for (const auto& [table, count] : by_table) {
    counts.emplace_back(
        table == nullptr ? "LOGICAL_DECODING_MESSAGE" : table->schema + '.' + table->table, count);
  }
  sort_as_java_hash_map(counts);

  const Schema& list = fields.start();
  Writer& out = fields.writer().present(list);
  out.begin_items(list, counts.size());
  for (const auto& count : counts) {
    out.item(list, &count == &counts.front());
    Fields entry{out.present(list.parts[0]), list.parts[0]};
    entry.next().string(count.first);
    entry.next().integer(count.second);
    entry.end();
  }
  out.end_items(list);
}

}  // namespace

SideRecords::Topic::Topic(const RecordContext& context, const TextTemplate& form, Schema key_schema,
                          Schema value_schema)
    : name{context.topic(form)},
      key{std::move(key_schema), name + "-key", serializer_options(context, true)},
      value{std::move(value_schema), name + "-value", serializer_options(context, false)} {}

SideRecords::SideRecords(const RecordContext& context)
    : options_{context.options},
      dialect_{context.dialect},
      content_{map_raw_bytes(options_.debezium)},
      transactions_{context, options_.transaction_topic,
                    common_struct("TransactionMetadataKey", {{"id", plain(Kind::String)}}),
                    boundary_schema()},
      messages_{context, options_.message_topic,
                postgres_struct("MessageKey", {{"prefix", nullable(Kind::String)}}),
                message_schema(content_.schema)},
      heartbeats_{context, options_.heartbeat_topic,
                  common_struct("ServerNameKey", {{"serverName", plain(Kind::String)}}),
                  common_struct("Heartbeat", {{"ts_ms", plain(Kind::Int64)}})} {}

template <typename WriteFields>
void SideRecords::add(Topic& topic, Record::Role role, std::string_view key, RecordOutput& out,
                      WriteFields write_fields) {
  out.add({.topic = topic.name,
           .role = role,
           .key = topic.key.serialize(key_, scratch_,
                                      [&](Writer& writer) {
                                        Fields fields{writer, topic.key.schema()};
                                        fields.next().string(key);
                                        fields.end();
                                      }),
           .value = topic.value.serialize(value_, scratch_, [&](Writer& writer) {
             Fields fields{writer, topic.value.schema()};
             write_fields(fields);
             fields.end();
           })});
}

// MongoDB makes its other writes outside any transaction.
bool SideRecords::tells_of(const Transaction& transaction) const {
  return options_.transaction_events &&
         (dialect_ != Dialect::MongoDb || !transaction.session.empty());
}

void SideRecords::begin(const Event& event, RecordOutput& out) {
  if (tells_of(*event.transaction)) add_boundary(event, out);
}

void SideRecords::count(Provenance& record) {
  const Transaction& transaction = *record.event->transaction;
  if (!tells_of(transaction) || !transaction.is_source_transaction()) return;
  auto entry =
      std::ranges::find_if(records_by_table_, [&](auto& e) { return e.first == record.table; });
  if (entry == records_by_table_.end()) entry = records_by_table_.emplace(entry, record.table, 0);
  record.total_order = ++records_;
  record.collection_order = ++entry->second;
}

void SideRecords::commit(const Event& event, RecordOutput& out) {
  if (tells_of(*event.transaction)) add_boundary(event, out);
  records_ = 0;
  records_by_table_.clear();
}

void SideRecords::add_boundary(const Event& event, RecordOutput& out) {
  const std::string id = transaction_id(event);
  add(transactions_, Record::Role::Other, id, out, [&](Fields& fields) {
    fields.next().string(event.op == Op::Begin ? "BEGIN" : "END");
    fields.next().string(id);
    if (event.op == Op::Begin) {
      fields.null();
      fields.null();
    } else {
      fields.next().integer(records_);
      write_counts(fields, records_by_table_);
    }
    fields.next().integer(event.transaction->time.value_or(Timestamp{}).time_since_epoch().count() /
                          1000);
  });
}

void SideRecords::message(const Provenance& from, RecordOutput& out) {
  const std::string_view prefix = from.event->new_row[0].text();
  add(messages_, Record::Role::Other, prefix, out, [&](Fields& fields) {
    fields.next().string("m");
    fields.next().integer(from.now_ns / 1'000'000);
    write_source(fields, from);
    write_transaction_block(fields, from);
    Fields message = fields.nested();
    message.next().string(prefix);
    content_.write(message.next(), from.event->new_row[1].text());
    message.end();
  });
}

void SideRecords::heartbeat(std::int64_t now_ms, RecordOutput& out) {
  add(heartbeats_, Record::Role::Heartbeat, options_.topic_prefix, out,
      [&](Fields& fields) { fields.next().integer(now_ms); });
}

}  // namespace tidemark::debezium
