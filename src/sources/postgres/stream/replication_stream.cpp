#include "sources/postgres/stream/replication_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "pgwire/wire_reader.h"
#include "sources/postgres/catalog/publication.h"

namespace tidemark::postgres {
namespace {

using namespace std::chrono_literals;

void append_big_endian(std::string& out, std::uint64_t value) {
  for (int shift = 56; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

Duration read_sender_timeout(Connection& connection) {
  return std::chrono::milliseconds{
      connection.query("SELECT setting FROM pg_settings WHERE name = 'wal_sender_timeout'")
          .front()
          .number<int>(0)};
}

}  // namespace

StreamFrame decode_frame(std::string_view bytes) {
  WireReader in{bytes};
  const char tag = in.byte();
  if (tag == 'w') {
    const Lsn start = in.lsn();
    in.lsn();  // The end field, which says nothing about this message.
    return XLogData{start, in.timestamp(), in.rest()};
  }
  if (tag != 'k') in.fail("is of no known type");
  const Lsn position = in.lsn();
  in.bytes(8);  // The send time.
  const Keepalive keepalive{position, in.byte() != 0};
  in.expect_end();
  return keepalive;
}

std::string encode_status(const StatusUpdate& status, Timestamp now) {
  std::string message{'r'};
  append_big_endian(message, status.received.offset());
  append_big_endian(message, status.flushed.offset());
  append_big_endian(message, status.flushed.offset());
  append_big_endian(message, static_cast<std::uint64_t>((now - kPostgresEpoch).count()));
  message += static_cast<char>(status.request_reply);
  return message;
}

Duration status_interval(Duration sender_timeout) {
  if (sender_timeout == Duration{}) return 10s;
  return std::clamp<Duration>(sender_timeout / 3, 500ms, 10s);
}

ReplicationStream::ReplicationStream(Connection connection, Options options, Lsn from)
    : connection_{std::move(connection)},
      options_{std::move(options)},
      sender_timeout_{read_sender_timeout(connection_)} {
  // Messages are always asked for, because they take a seq.
  const std::string command = fmt::format(
      "START_REPLICATION SLOT {} LOGICAL {} (proto_version '2', publication_names {}, "
      "messages 'true', streaming '{}')",
      quote_identifier(options_.slot), from.text(),
      prepare_for_pgoutput(connection_, options_.publication), options_.streaming ? "on" : "off");
  try {
    if (!connection_.query(command).starts_copy()) throw_unexpected_reply();
  } catch (const SqlError& error) {
    explain(error);
  }
}

std::optional<StreamFrame> ReplicationStream::read() {
  std::optional<std::span<char>> bytes;
  try {
    bytes = connection_.read_copy();
  } catch (const SqlError& error) {
    explain(error);
  }
  if (connection_.skipped_changes()) unreadable("the server skipped changes");
  if (bytes) return decode_frame({bytes->data(), bytes->size()});
  if (connection_.copy_ended()) throw RetryError{"PostgreSQL ended the replication stream"};
  return std::nullopt;
}

void ReplicationStream::send(const StatusUpdate& status) {
  connection_.write_copy(encode_status(status, wall_clock_now()));
}

void ReplicationStream::explain(const SqlError& error) const {
  if (error.sqlstate() == kUndefinedObject || error.sqlstate() == kNotInPrerequisiteState) {
    unreadable(error.message());
  }
  throw;
}

void ReplicationStream::unreadable(std::string_view evidence) const {
  throw GapError{fmt::format(
      "slot {} cannot be read, because it is gone or invalid, or holds changes from a time when "
      "publication {} did not exist: {}",
      options_.slot, options_.publication, evidence)};
}

}  // namespace tidemark::postgres
