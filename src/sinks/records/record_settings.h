#pragma once

#include <array>
#include <string_view>

#include "core/settings.h"
#include "format/record_options.h"

namespace tidemark {

// The keys of every sink that carries messages. See docs/formats.md.
inline constexpr std::array<std::string_view, 15> kRecordKeys{
    "format",        "encoding",        "key_encoding",
    "topic",         "topic_prefix",    "transaction_topic",
    "message_topic", "heartbeat_topic", "transaction_events",
    "tombstones",    "truncates",       "toast",
    "registry",      "debezium",        "schema_events"};

RecordOptions read_record_options(const Setting& section);

}  // namespace tidemark
