#pragma once

#include <string_view>

#include "core/error.h"

namespace tidemark {

// A segment that a reader needs is missing or fails its checksum, or stored bytes do not decode.
class JournalDamaged : public StopError {
 public:
  using StopError::StopError;
  explicit JournalDamaged(std::string_view cause)
      : StopError{cause, "check the disk, and that nothing else changes tidemark's files"} {}
};

}  // namespace tidemark
