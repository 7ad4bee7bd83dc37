#include "format/debezium/source_block.h"

#include <fmt/core.h>

namespace tidemark::debezium {
namespace {

using namespace connect;

// The release whose bytes these are, and a qualifier that says who wrote them.
constexpr std::string_view kVersion = "3.6.1.Tidemark";

// In the schema's order.
enum class Member : std::uint8_t {
  Version,
  Connector,
  Name,
  Milliseconds,
  Snapshot,
  Database,
  Sequence,
  Microseconds,
  Nanoseconds,
  SchemaName,
  TableName,
  TransactionId,
  Position,
  Xmin,
  Origin,
  OriginPosition,
};

Schema snapshot_schema() {
  Schema schema = nullable(named(Kind::String, "io.debezium.data.Enum"));
  schema.parameters = {
      {"allowed",
       "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"}};
  schema.default_value = [](Writer& out) { out.string("false"); };
  return schema;
}

Lsn lsn_of(const Event& event) {
  const Lsn own = event.op == Op::Begin ? event.transaction->first_lsn : event.wal_record;
  return own == Lsn{} ? event.transaction->commit_lsn : own;
}

void write_sequence(Writer& out, const Event& event) {
  // Debezium takes a message outside any transaction for a commit of its own.
  const bool is_lone = event.transaction->source == EventSource::LoneMessage;
  const Lsn previous = is_lone ? lsn_of(event) : event.transaction->previous_commit_end;
  Buffer& text = out.fresh_scratch();
  if (previous == Lsn{}) {
    text.append(R"([null,")");
  } else {
    text.append(R"([")");
    text.append_number(previous.offset());
    text.append(R"(",")");
  }
  text.append_number(lsn_of(event).offset());
  text.append(R"("])");
  out.string(text.view());
}

void write_unless_empty(Fields& fields, std::string_view text) {
  if (text.empty()) {
    fields.null();
  } else {
    fields.next().string(text);
  }
}

void write_unless_zero(Fields& fields, std::uint64_t number) {
  if (number == 0) {
    fields.null();
  } else {
    fields.next().integer(static_cast<std::int64_t>(number));
  }
}

}  // namespace

const Schema& source_schema() {
  static const Schema schema = struct_of("io.debezium.connector.postgresql.Source", 1,
                                         {{"version", plain(Kind::String)},
                                          {"connector", plain(Kind::String)},
                                          {"name", plain(Kind::String)},
                                          {"ts_ms", plain(Kind::Int64)},
                                          {"snapshot", snapshot_schema()},
                                          {"db", plain(Kind::String)},
                                          {"sequence", nullable(Kind::String)},
                                          {"ts_us", nullable(Kind::Int64)},
                                          {"ts_ns", nullable(Kind::Int64)},
                                          {"schema", plain(Kind::String)},
                                          {"table", plain(Kind::String)},
                                          {"txId", nullable(Kind::Int64)},
                                          {"lsn", nullable(Kind::Int64)},
                                          {"xmin", nullable(Kind::Int64)},
                                          {"origin", nullable(Kind::String)},
                                          {"origin_lsn", nullable(Kind::Int64)}});
  return schema;
}

const Schema& transaction_block_schema() {
  static const Schema schema = nullable(struct_of("event.block", 1,
                                                  {{"id", plain(Kind::String)},
                                                   {"total_order", plain(Kind::Int64)},
                                                   {"data_collection_order", plain(Kind::Int64)}}));
  return schema;
}

void write_source(Fields& fields, const Provenance& from) {
  Fields source = fields.nested();
  for (std::size_t i = 0; i <= static_cast<std::size_t>(Member::OriginPosition); ++i) {
    write_source_member(source, i, from);
  }
  source.end();
}

void write_source_member(Fields& fields, std::size_t member, const Provenance& from) {
  const Transaction& transaction = *from.event->transaction;
  const std::int64_t time_us =
      transaction.time ? transaction.time->time_since_epoch().count() : from.now_ns / 1000;
  const auto name = [&](std::string TableName::* part) {
    return from.table == nullptr ? std::string_view{} : from.table->*part;
  };
  switch (static_cast<Member>(member)) {
    case Member::Version: fields.next().string(kVersion); break;
    case Member::Connector: fields.next().string("postgresql"); break;
    case Member::Name: fields.next().string(from.context->options.topic_prefix); break;
    case Member::Milliseconds: fields.next().integer(time_us / 1000); break;
    case Member::Snapshot: write_unless_empty(fields, from.snapshot); break;
    case Member::Database: fields.next().string(from.context->database); break;
    case Member::Sequence: write_sequence(fields.next(), *from.event); break;
    case Member::Microseconds: fields.next().integer(time_us); break;
    case Member::Nanoseconds: fields.next().integer(time_us * 1000); break;
    case Member::SchemaName: fields.next().string(name(&TableName::schema)); break;
    case Member::TableName: fields.next().string(name(&TableName::table)); break;
    case Member::TransactionId: write_unless_zero(fields, transaction.xid.value_or(0)); break;
    case Member::Position: write_unless_zero(fields, lsn_of(*from.event).offset()); break;
    case Member::Xmin: fields.null(); break;
    case Member::Origin: write_unless_empty(fields, transaction.origin); break;
    case Member::OriginPosition: write_unless_zero(fields, transaction.origin_lsn.offset()); break;
  }
}

void write_transaction_block(Fields& fields, const Provenance& from) {
  if (from.total_order == 0) {
    fields.null();
    return;
  }
  Fields block = fields.nested();
  block.next().string(transaction_id(*from.event));
  block.next().integer(from.total_order);
  block.next().integer(from.collection_order);
  block.end();
}

std::string transaction_id(const Event& event) {
  return fmt::format("{}:{}", event.transaction->xid.value_or(0), lsn_of(event).offset());
}

}  // namespace tidemark::debezium
