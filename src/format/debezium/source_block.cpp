#include "format/debezium/source_block.h"

#include <fmt/core.h>

#include <array>

#include "format/debezium/mongodb/respell.h"

namespace tidemark::debezium {
namespace {

using namespace connect;

// The release whose bytes these are, and a qualifier that says who wrote them.
constexpr std::string_view kVersion = "3.6.1.Tidemark";

// PostgreSQL's, in the schema's order, and then those of MySQL's and MongoDB's that differ.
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
  BinlogTable,
  Server,
  Gtid,
  File,
  PositionInFile,
  Row,
  Thread,
  Query,
  Collection,
  Counter,
  Session,
  NumberInSession,
  WallTime,
};

constexpr auto kSharedMembers = static_cast<std::size_t>(Member::SchemaName);

Member member_at(std::size_t place, Dialect dialect) {
  if (dialect == Dialect::Postgres || place < kSharedMembers) return static_cast<Member>(place);
  const Member first = has_binlog(dialect) ? Member::BinlogTable : Member::Collection;
  return static_cast<Member>(place - kSharedMembers + static_cast<std::size_t>(first));
}

Schema snapshot_schema() {
  Schema schema = nullable(named(Kind::String, "io.debezium.data.Enum"));
  schema.parameters = {
      {"allowed",
       "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"}};
  schema.default_value = [](Writer& out) { out.string("false"); };
  return schema;
}

Schema make_source_schema(Dialect dialect) {
  std::vector<Field> fields{
      {"version", plain(Kind::String)},     {"connector", plain(Kind::String)},
      {"name", plain(Kind::String)},        {"ts_ms", plain(Kind::Int64)},
      {"snapshot", snapshot_schema()},      {"db", plain(Kind::String)},
      {"sequence", nullable(Kind::String)}, {"ts_us", nullable(Kind::Int64)},
      {"ts_ns", nullable(Kind::Int64)}};
  if (dialect == Dialect::Postgres) {
    fields.insert(fields.end(), {{"schema", plain(Kind::String)},
                                 {"table", plain(Kind::String)},
                                 {"txId", nullable(Kind::Int64)},
                                 {"lsn", nullable(Kind::Int64)},
                                 {"xmin", nullable(Kind::Int64)},
                                 {"origin", nullable(Kind::String)},
                                 {"origin_lsn", nullable(Kind::Int64)}});
  } else if (dialect == Dialect::MongoDb) {
    fields.insert(fields.end(), {{"collection", plain(Kind::String)},
                                 {"ord", plain(Kind::Int32)},
                                 {"lsid", nullable(Kind::String)},
                                 {"txnNumber", nullable(Kind::Int64)},
                                 {"wallTime", nullable(Kind::Int64)}});
  } else {
    fields.insert(fields.end(), {{"table", nullable(Kind::String)},
                                 {"server_id", plain(Kind::Int64)},
                                 {"gtid", nullable(Kind::String)},
                                 {"file", plain(Kind::String)},
                                 {"pos", plain(Kind::Int64)},
                                 {"row", plain(Kind::Int32)},
                                 {"thread", nullable(Kind::Int64)},
                                 {"query", nullable(Kind::String)}});
  }
  const std::string_view package = dialect == Dialect::MongoDb ? "mongo" : connector_name(dialect);
  return struct_of(fmt::format("io.debezium.connector.{}.Source", package), 1, std::move(fields));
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

std::string session_of(const Transaction& transaction) {
  Buffer text;
  respell(text, transaction.session, Spelling::Document);
  return std::string{text.view()};
}

void write_number_in_session(Fields& fields, const Transaction& transaction) {
  if (transaction.session.empty()) {
    fields.null();
  } else {
    fields.next().integer(static_cast<std::int64_t>(transaction.number_in_session));
  }
}

}  // namespace

std::string_view connector_name(Dialect dialect) {
  constexpr std::array<std::string_view, 4> kNames{"postgresql", "mysql", "mariadb", "mongodb"};
  return kNames.at(static_cast<std::size_t>(dialect));
}

const Schema& source_schema(Dialect dialect) {
  static const std::array schemas{
      make_source_schema(Dialect::Postgres), make_source_schema(Dialect::MySql),
      make_source_schema(Dialect::MariaDb), make_source_schema(Dialect::MongoDb)};
  return schemas.at(static_cast<std::size_t>(dialect));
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
  for (std::size_t i = 0; i < source_schema(from.context->dialect).fields.size(); ++i) {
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
  const Dialect dialect = from.context->dialect;
  const std::uint64_t place = transaction.gtid.empty() ? 0 : from.event->wal_record.offset();
  switch (member_at(member, dialect)) {
    case Member::Version: fields.next().string(kVersion); break;
    case Member::Connector: fields.next().string(connector_name(dialect)); break;
    case Member::Name: fields.next().string(from.context->options.topic_prefix); break;
    case Member::Milliseconds: fields.next().integer(time_us / 1000); break;
    case Member::Snapshot: write_unless_empty(fields, from.snapshot); break;
    case Member::Database:
      fields.next().string(dialect == Dialect::Postgres ? from.context->database
                                                        : name(&TableName::schema));
      break;
    case Member::Sequence:
      dialect == Dialect::Postgres ? write_sequence(fields.next(), *from.event) : fields.null();
      break;
    case Member::Microseconds: fields.next().integer(time_us); break;
    case Member::Nanoseconds: fields.next().integer(time_us * 1000); break;
    case Member::SchemaName: fields.next().string(name(&TableName::schema)); break;
    case Member::BinlogTable:
    case Member::Collection:
    case Member::TableName: fields.next().string(name(&TableName::table)); break;
    case Member::TransactionId: write_unless_zero(fields, transaction.xid.value_or(0)); break;
    case Member::Position: write_unless_zero(fields, lsn_of(*from.event).offset()); break;
    case Member::Query:
    case Member::Xmin: fields.null(); break;
    case Member::Origin: write_unless_empty(fields, transaction.origin); break;
    case Member::OriginPosition: write_unless_zero(fields, transaction.origin_lsn.offset()); break;
    case Member::Server: fields.next().integer(transaction.server); break;
    case Member::Gtid: write_unless_empty(fields, transaction.gtid); break;
    case Member::File: fields.next().string(transaction.log_file); break;
    case Member::PositionInFile:
      fields.next().integer(static_cast<std::int64_t>(place >> 32U));
      break;
    case Member::Row: fields.next().integer(static_cast<std::int32_t>(place)); break;
    case Member::Thread: write_unless_zero(fields, transaction.thread); break;
    case Member::Counter:
      fields.next().integer(static_cast<std::int32_t>(transaction.commit_lsn.offset()));
      break;
    case Member::Session: write_unless_empty(fields, session_of(transaction)); break;
    case Member::NumberInSession: write_number_in_session(fields, transaction); break;
    case Member::WallTime:
      transaction.was_read() ? fields.null() : fields.next().integer(time_us / 1000);
      break;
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
  if (!event.transaction->gtid.empty()) return event.transaction->gtid;
  if (!event.transaction->session.empty())
    return fmt::format("{}:{}", session_of(*event.transaction),
                       event.transaction->number_in_session);
  return fmt::format("{}:{}", event.transaction->xid.value_or(0), lsn_of(event).offset());
}

}  // namespace tidemark::debezium
