#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/regex.h"
#include "core/text_template.h"
#include "format/connect/serializer.h"
#include "format/debezium/options.h"

namespace tidemark {

// Renames the topics that `match` matches, as Connect's routers do.
struct Reroute {
  // Those of Debezium's schemas that are then named after the new topic.
  enum class Schemas : std::uint8_t { None, Key, All };

  Regex match;
  std::string to;
  std::optional<Regex> when;
  Schemas schemas = Schemas::None;
  // If set, Debezium's key gains this field. It holds the old topic, or what key_match makes of it.
  std::string key_field;
  std::optional<Regex> key_match;
  std::string key_to;

  [[nodiscard]] std::optional<std::string> apply(std::string_view topic) const {
    return when && !when->matches(topic) ? std::nullopt : match.replace(topic, to);
  }
};

// How a sink's events become records. See docs/reference/formats.md, whose order the enums keep.
struct RecordOptions {
  // The config calls Unwrapped `row`.
  enum class Format : std::uint8_t { Json, Debezium, Unwrapped, Keys };
  enum class Truncates : std::uint8_t { AllPartitions, Once, Skip };
  enum class Toast : std::uint8_t { Mark, Read, MarkOnly };

  Format format = Format::Json;
  // The destination spreads keys over partitions, and may keep only the latest record of each.
  bool partitioned = false;
  // False where only values are written, which spares making keys.
  bool shows_keys = true;
  connect::Encoding key_encoding = connect::Encoding::Json;
  connect::Encoding value_encoding = connect::Encoding::Json;

  // The pipeline's name, if empty.
  std::string topic_prefix;
  TextTemplate topic{"{prefix}.{schema}.{table}"};
  TextTemplate transaction_topic{"{prefix}.transaction"};
  TextTemplate message_topic{"{prefix}.message"};
  TextTemplate heartbeat_topic{"__debezium-heartbeat.{prefix}"};
  std::vector<Reroute> reroutes;
  // The limit on the number of topics that {row.COLUMN} makes.
  std::size_t max_routes = 1000;
  // Every route may be told the key of a row whose own route is not known.
  bool routes_share_keys = false;
  std::vector<std::pair<std::string, TextTemplate>> headers;

  bool transaction_events = false;
  bool tombstones = true;
  Truncates truncates = Truncates::AllPartitions;
  Toast toast = Toast::Mark;
  debezium::Options debezium;

  [[nodiscard]] bool is_debeziums() const {
    return format == Format::Debezium || format == Format::Unwrapped;
  }
};

}  // namespace tidemark
