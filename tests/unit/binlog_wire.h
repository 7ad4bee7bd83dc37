#pragma once

#include <string>
#include <vector>

#include "sources/mysql/binlog/events.h"
#include "sources/mysql/values/charsets.h"

// Binlog events built by hand, without checksums.
namespace tidemark::mysql::wire {

inline std::string event(EventType type, const std::string& body) {
  return little_endian(0, 4) + static_cast<char>(type) + little_endian(1, 4) +
         little_endian(BinlogEvent::kHeaderSize + body.size(), 4) + little_endian(0, 6) + body;
}

inline std::string counted(const std::string& bytes) {
  return little_endian(bytes.size(), 1) + bytes;
}

inline std::string gtid(std::uint64_t number) {
  return event(EventType::Gtid, '\0' + std::string(16, '\x11') + little_endian(number, 8) +
                                    std::string(17 + 7, '\0'));
}

inline std::string query(const std::string& text) {
  return event(EventType::Query,
               little_endian(0, 8) + '\2' + little_endian(0, 4) + "db" + '\0' + text);
}

inline std::string commit() { return event(EventType::Commit, little_endian(0, 8)); }

// Of db.t, which has one column, named c. `metadata` is any more than its name, sign and collation.
inline std::string table_map(unsigned type, const std::string& details,
                             const std::string& metadata = "") {
  return event(EventType::TableMap, little_endian(7, 8) + counted("db") + '\0' + counted("t") +
                                        '\0' + counted(little_endian(type, 1)) + counted(details) +
                                        '\1' + '\4' + counted(counted("c")) + '\1' +
                                        counted({'\0'}) + '\2' + counted("\x2D") + '\12' +
                                        counted("\x2D") + metadata);
}

inline std::string insert(const std::string& value) {
  return event(EventType::WriteRows,
               little_endian(7, 8) + little_endian(2, 2) + "\1\1" + '\0' + value);
}

// Collation 45 is utf8mb4's.
inline Charsets charsets() {
  return {{{8, {"latin1"}}, {45, {"utf8mb4", 4}}, {54, {"utf16", 4}}, {63, {"binary"}}},
          [](const Charsets::Collation&) { return Charsets::Characters{{'a', "a"}, {0xE9, "é"}}; }};
}

}  // namespace tidemark::mysql::wire
