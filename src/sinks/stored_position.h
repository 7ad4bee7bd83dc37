#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/position.h"

namespace tidemark {

// What a sink keeps in its destination, beside the data. A stored format: JSON with `format` (1),
// `epoch` and `position`.
struct StoredPosition {
  Epoch epoch;
  std::optional<Position> position;

  // `place` and `fix` are for the StopError that any other text gives.
  static StoredPosition parse(std::string_view text, const std::string& place,
                              std::string_view fix);
  [[nodiscard]] std::string text() const;

  // In a new epoch, the position held so far no longer counts. False if it is not new.
  bool enter(const Epoch& next);
};

}  // namespace tidemark
