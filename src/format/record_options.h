#pragma once

#include <cstdint>
#include <string>

#include "core/text_template.h"
#include "format/connect/serializer.h"
#include "format/debezium/options.h"

namespace tidemark {

// How a sink's events become records. See docs/formats.md, whose order the enums keep.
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
