#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/position.h"

namespace tidemark {

// The pipeline acts on these, never on a sink's name.
struct SinkCapabilities {
  // Stores the position of its last event atomically with the data, and so gets each change once.
  bool stores_position = false;
  // Has a place for logical messages.
  bool carries_messages = false;
};

struct SinkStatus {
  enum class Contents : std::uint8_t { Unknown, Empty, NotEmpty };

  // Changes when the destination loses its data or is swapped for another. It is then loaded again.
  std::string incarnation;
  // Whether it holds anything that a pipeline sent.
  Contents contents = Contents::Unknown;
  // Only if it stores positions. A position behind one that it reported durable counts as lost
  // data.
  std::optional<Epoch> epoch;
  std::optional<Position> position;
};

}  // namespace tidemark
