#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/event.h"

namespace tidemark {

// A key or a value.
struct RecordPart {
  enum class Content : std::uint8_t { Json, Text, Binary };

  std::optional<std::string_view> bytes;
  Content content = Content::Json;
};

struct RecordHeader {
  std::string_view name;
  std::optional<std::string_view> value;
};

// What a format makes of an event, for any sink that carries messages. An event may give none or
// several. The views last only as long as the call that is given the record.
struct Record {
  enum class Role : std::uint8_t {
    Change,     // The latest one under its key says all there is to know, so it may be compacted.
    Tombstone,  // Repeats a delete that another record has told of, for compaction's sake.
    Truncate,   // Bears on every key of its topic, as a schema event does too.
    Outbox,
    Heartbeat,
    Other,
  };

  std::string_view topic;
  Role role = Role::Other;
  RecordPart key;
  RecordPart value;
  std::span<const RecordHeader> headers;
  std::optional<std::int64_t> time_ms;
};

class RecordOutput {
 public:
  virtual void add(const Record& record) = 0;

 protected:
  ~RecordOutput() = default;
};

}  // namespace tidemark
