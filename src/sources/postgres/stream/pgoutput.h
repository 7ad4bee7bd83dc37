#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "core/event.h"

// The messages of PostgreSQL's logical replication protocol, versions 1 and 2, by their own names.
// Views point into the bytes that were decoded.
namespace tidemark::postgres::pgoutput {

struct Begin {
  Lsn final_lsn;
  Timestamp commit_time;
  Xid xid = 0;
};

struct Commit {
  Lsn commit_lsn;
  Lsn end_lsn;
  Timestamp commit_time;
};

struct Origin {
  // The commit's position on the origin's own server.
  Lsn lsn;
  std::string_view name;
};

struct Relation {
  struct Attribute {
    // Under identity FULL, that is every column.
    bool in_replica_identity = false;
    std::string_view name;
    Oid type = 0;
    std::int32_t type_modifier = 0;
  };

  Oid oid = 0;
  std::string_view schema;
  std::string_view name;
  char replica_identity = 0;
  std::vector<Attribute> attributes;
};

// For a domain, the names are its base type's.
struct Type {
  Oid oid = 0;
  std::string_view schema;
  std::string_view name;
};

enum class OldTuple : std::uint8_t { None, Key, Full };

// Insert, Update or Delete. The rows belong to the decoder, and last until its next call.
struct RowChange {
  Op op = Op::Insert;
  Oid relation = 0;
  OldTuple old_tuple = OldTuple::None;
  std::span<Value> old_row;
  std::span<Value> new_row;
};

struct Truncate {
  std::vector<Oid> relations;
};

struct LogicalMessage {
  bool transactional = false;
  // Where its WAL record ends.
  Lsn lsn;
  std::string_view prefix;
  std::string_view content;
};

struct StreamStart {
  Xid xid = 0;
  bool first_segment = false;
};

struct StreamStop {};

struct StreamCommit {
  Xid xid = 0;
  Commit commit;
};

// The two ids are equal when the whole transaction is rolled back.
struct StreamAbort {
  Xid xid = 0;
  Xid subxid = 0;
};

using Message = std::variant<Begin, Commit, Origin, Relation, Type, RowChange, Truncate,
                             LogicalMessage, StreamStart, StreamStop, StreamCommit, StreamAbort>;

class Decoder {
 public:
  // A message from between Stream Start and Stream Stop is `streamed`, and has one more field.
  // Throws ProtocolError.
  Message decode(std::string_view bytes, bool streamed);

 private:
  std::vector<Value> old_row_;
  std::vector<Value> new_row_;
};

// As much as must be known of a streamed message to set it aside undecoded.
struct StreamedHeader {
  enum class Kind : std::uint8_t { Change, Origin, LogicalMessage, Stop };

  Kind kind = Kind::Stop;
  // For a change, the subtransaction that made it.
  Xid xid = 0;
};

StreamedHeader peek_streamed(std::string_view bytes);

}  // namespace tidemark::postgres::pgoutput
