#pragma once

#include "sources/mysql/client/bytes.h"

namespace tidemark::mysql {

enum class EventType : std::uint8_t {
  Query = 2,
  Stop = 3,
  Rotate = 4,
  IntegerVariable = 5,
  AppendBlock = 9,
  DeleteFile = 11,
  RandomSeed = 13,
  UserVariable = 14,
  FormatDescription = 15,
  Commit = 16,
  BeginLoad = 17,
  ExecuteLoad = 18,
  TableMap = 19,
  WriteRows1 = 23,
  UpdateRows1 = 24,
  DeleteRows1 = 25,
  Incident = 26,
  Heartbeat = 27,
  Ignorable = 28,
  RowsQuery = 29,
  WriteRows = 30,
  UpdateRows = 31,
  DeleteRows = 32,
  Gtid = 33,
  AnonymousGtid = 34,
  PreviousGtids = 35,
  TransactionContext = 36,
  ViewChange = 37,
  XaPrepare = 38,
  PartialUpdateRows = 39,
  Payload = 40,
  Heartbeat2 = 41,
  TaggedGtid = 42,
  // The rest are MariaDB's.
  Annotation = 160,
  Checkpoint = 161,
  MariaDbGtid = 162,
  GtidList = 163,
  StartEncryption = 164,
  CompressedQuery = 165,
  CompressedWriteRows = 166,
  CompressedUpdateRows = 167,
  CompressedDeleteRows = 168,
};

// A view of one binlog event, without its checksum, and with its common header parsed.
struct BinlogEvent {
  static constexpr std::size_t kHeaderSize = 19;

  explicit BinlogEvent(std::string_view whole) : bytes{whole} {
    Bytes in{whole};
    seconds = static_cast<std::uint32_t>(in.number(4));
    type = static_cast<EventType>(in.number(1));
    server = static_cast<std::uint32_t>(in.number(4));
    size = static_cast<std::uint32_t>(in.number(4));
    end = static_cast<std::uint32_t>(in.number(4));
    in.take(2);
    body = in.rest();
  }

  // The event's offset in its file, modulo 4 GiB. Zero for an event that has no place of its own.
  [[nodiscard]] std::uint32_t position() const { return end == 0 ? 0 : end - size; }

  std::string_view bytes;
  std::uint32_t seconds = 0;
  EventType type{};
  std::uint32_t server = 0;
  // The event's size in bytes, including its checksum.
  std::uint32_t size = 0;
  std::uint32_t end = 0;
  std::string_view body;
};

// The file that a Rotate names, after a position in it.
inline std::string_view rotated_to(const BinlogEvent& event) {
  Bytes in{event.body};
  in.take(8);
  return in.rest();
}

}  // namespace tidemark::mysql
