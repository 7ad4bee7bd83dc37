#pragma once

#include <array>
#include <string_view>

#include "core/settings.h"
#include "format/record_options.h"

namespace tidemark {

// The keys of every sink that carries messages. See docs/reference/formats.md.
inline constexpr std::array<std::string_view, 19> kRecordKeys{"format",
                                                              "encoding",
                                                              "key_encoding",
                                                              "topic",
                                                              "topic_prefix",
                                                              "transaction_topic",
                                                              "message_topic",
                                                              "heartbeat_topic",
                                                              "transaction_events",
                                                              "tombstones",
                                                              "truncates",
                                                              "toast",
                                                              "registry",
                                                              "debezium",
                                                              "schema_events",
                                                              "headers",
                                                              "reroute",
                                                              "max_routes",
                                                              "routes_share_keys"};

RecordOptions read_record_options(const Setting& section);
// Separate from read_record_options(), since a webhook's `headers` are those of its HTTP requests.
void read_record_headers(const Setting& section, RecordOptions& options);

}  // namespace tidemark
