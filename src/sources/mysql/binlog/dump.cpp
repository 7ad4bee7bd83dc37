#include "sources/mysql/binlog/dump.h"

#include <zlib.h>

#include <random>

#include "sources/mysql/binlog/events.h"

namespace tidemark::mysql {
namespace {

constexpr unsigned kDumpCommand = 18;
constexpr unsigned kDumpByGtidCommand = 30;
constexpr std::size_t kChecksumSize = 4;

// The server disconnects a replica when another connects with the same server id.
std::uint32_t unused_server_id() {
  std::random_device entropy;
  return entropy() | 0x8000'0000U;
}

}  // namespace

Dump::Dump(const SourceConfig& source, const Server& server, const GtidSet& from, End end,
           std::stop_token stop)
    : sql_{source.endpoint, std::move(stop), source.timeout.value_or(std::chrono::minutes{1})},
      lack_of_grant_{server.lack_of("REPLICATION SLAVE")} {
  sql_.require_server(server.identity());
  // The server must outwait a reader that has no room.
  sql_.query(
      "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = "
      "@@global.binlog_checksum,"
      " @master_heartbeat_period = 500000000, @source_heartbeat_period = 500000000, "
      "net_write_timeout = 2000000");
  has_checksums_ = sql_.value("SELECT @master_binlog_checksum") != "NONE";
  const std::string flags_and_id =
      little_endian(end == End::WithTheLog ? 1 : 0, 2) + little_endian(unused_server_id(), 4);
  // Neither names a file, and both give the place of a file's first event.
  if (sql_.is_mariadb()) {
    sql_.query("SET @mariadb_slave_capability = 4, @slave_connect_state = " +
               text_literal(from.text()));
    sql_.send_command(kDumpCommand, little_endian(4, 4) + flags_and_id);
  } else {
    const std::string set = from.encoded();
    sql_.send_command(kDumpByGtidCommand, flags_and_id + little_endian(0, 4) + little_endian(4, 8) +
                                              little_endian(set.size(), 4) + set);
  }
}

std::optional<std::string_view> Dump::next() try {
  const std::string_view packet = sql_.read_packet();
  if (packet.front() != 0) return std::nullopt;
  std::string_view event = packet.substr(1);
  if (event.size() < BinlogEvent::kHeaderSize + (has_checksums_ ? kChecksumSize : 0))
    throw UnreadableEvent{"an event is too short"};
  // Each binlog file declares whether it has checksums, in the byte before its first checksum.
  if (BinlogEvent{event}.type == EventType::FormatDescription)
    has_checksums_ = event[event.size() - kChecksumSize - 1] == 1;
  if (!has_checksums_) return event;
  const std::uint64_t expected =
      Bytes{event.substr(event.size() - kChecksumSize)}.number(kChecksumSize);
  event.remove_suffix(kChecksumSize);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(event.data()), event.size()) != expected)
    throw RetryError{"an event of the binlog does not match its checksum"};
  return event;
} catch (const ServerError& error) {
  if (error.is_denial()) throw StopError{lack_of_grant_.cause, lack_of_grant_.fix};
  if (error.code() != 1236) throw;
  if (error.message().find("anonymous transaction") != std::string::npos)
    throw GapError{"the binlog has a transaction without a GTID, from while gtid_mode was not ON"};
  throw LogUnavailable{error.message()};
}

}  // namespace tidemark::mysql
