#include "sources/postgres/stream/pgoutput.h"

#include "pgwire/wire_reader.h"

namespace tidemark::postgres::pgoutput {
namespace {

// Inside a stream, these carry a transaction id after their tag.
bool carries_xid(char tag) {
  return tag == 'I' || tag == 'U' || tag == 'D' || tag == 'T' || tag == 'R' || tag == 'Y' ||
         tag == 'M';
}

std::string_view read_schema(WireReader& in) {
  const std::string_view schema = in.string();
  return schema.empty() ? "pg_catalog" : schema;
}

Begin read_begin(WireReader& in) {
  return {.final_lsn = in.lsn(), .commit_time = in.timestamp(), .xid = in.integer<Xid>()};
}

Commit read_commit(WireReader& in) {
  in.byte();  // Flags, unused.
  const Commit commit{.commit_lsn = in.lsn(), .end_lsn = in.lsn(), .commit_time = in.timestamp()};
  if (commit.end_lsn <= commit.commit_lsn) in.fail("ends before it starts");
  return commit;
}

Origin read_origin(WireReader& in) { return {.lsn = in.lsn(), .name = in.string()}; }

Relation read_relation(WireReader& in) {
  Relation relation{.oid = in.integer<Oid>(),
                    .schema = read_schema(in),
                    .name = in.string(),
                    .replica_identity = in.byte()};
  for (auto count = in.integer<std::uint16_t>(); count > 0; --count) {
    relation.attributes.push_back({.in_replica_identity = (in.integer<std::uint8_t>() & 1U) != 0,
                                   .name = in.string(),
                                   .type = in.integer<Oid>(),
                                   .type_modifier = in.integer<std::int32_t>()});
  }
  return relation;
}

Type read_type(WireReader& in) {
  return {.oid = in.integer<Oid>(), .schema = read_schema(in), .name = in.string()};
}

std::span<Value> read_tuple(WireReader& in, std::vector<Value>& row) {
  row.resize(in.integer<std::uint16_t>());
  for (Value& value : row) {
    switch (in.byte()) {
      case 't': value = Value{in.bytes(in.integer<std::uint32_t>())}; break;
      case 'n': value = Value{Value::Kind::Null}; break;
      case 'u': value = Value{Value::Kind::Unchanged}; break;
      default: in.fail("has an unknown kind of column value");
    }
  }
  return row;
}

RowChange read_row_change(WireReader& in, Op op, std::vector<Value>& old_row,
                          std::vector<Value>& new_row) {
  RowChange change{.op = op, .relation = in.integer<Oid>()};
  char part = in.byte();
  if (op != Op::Insert && (part == 'K' || part == 'O')) {
    change.old_tuple = part == 'K' ? OldTuple::Key : OldTuple::Full;
    change.old_row = read_tuple(in, old_row);
    if (op == Op::Delete) return change;
    part = in.byte();
  }
  if (op == Op::Delete || part != 'N') in.fail("lacks a row");
  change.new_row = read_tuple(in, new_row);
  return change;
}

Truncate read_truncate(WireReader& in) {
  auto count = in.integer<std::uint32_t>();
  in.byte();  // CASCADE and RESTART IDENTITY; the list already holds every table affected.
  Truncate truncate;
  for (; count > 0; --count) truncate.relations.push_back(in.integer<Oid>());
  return truncate;
}

LogicalMessage read_logical_message(WireReader& in) {
  return {.transactional = (in.integer<std::uint8_t>() & 1U) != 0,
          .lsn = in.lsn(),
          .prefix = in.string(),
          .content = in.bytes(in.integer<std::uint32_t>())};
}

}  // namespace

Message Decoder::decode(std::string_view bytes, bool streamed) {
  WireReader in{bytes};
  const char tag = in.byte();
  if (streamed && carries_xid(tag)) in.integer<Xid>();
  Message message = [&]() -> Message {
    switch (tag) {
      case 'B': return read_begin(in);
      case 'C': return read_commit(in);
      case 'O': return read_origin(in);
      case 'R': return read_relation(in);
      case 'Y': return read_type(in);
      case 'I': return read_row_change(in, Op::Insert, old_row_, new_row_);
      case 'U': return read_row_change(in, Op::Update, old_row_, new_row_);
      case 'D': return read_row_change(in, Op::Delete, old_row_, new_row_);
      case 'T': return read_truncate(in);
      case 'M': return read_logical_message(in);
      case 'S': return StreamStart{.xid = in.integer<Xid>(), .first_segment = in.byte() == 1};
      case 'E': return StreamStop{};
      case 'c': return StreamCommit{.xid = in.integer<Xid>(), .commit = read_commit(in)};
      case 'A': return StreamAbort{.xid = in.integer<Xid>(), .subxid = in.integer<Xid>()};
      default: in.fail("is of no known type");
    }
  }();
  in.expect_end();
  return message;
}

StreamedHeader peek_streamed(std::string_view bytes) {
  using Kind = StreamedHeader::Kind;
  WireReader in{bytes};
  const char tag = in.byte();
  if (tag == 'E') return {Kind::Stop};
  if (tag == 'O') return {Kind::Origin};
  if (!carries_xid(tag)) in.fail("does not belong inside a streamed transaction");
  return {tag == 'M' ? Kind::LogicalMessage : Kind::Change, in.integer<Xid>()};
}

}  // namespace tidemark::postgres::pgoutput
