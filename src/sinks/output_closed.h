#pragma once

#include "core/error.h"

namespace tidemark {

// The sink's reader has gone, and only another process could have a new one. So a pipeline that has
// no other sink ends, as any command does whose pipe is closed.
class OutputClosed : public StopError {
 public:
  using StopError::StopError;
};

}  // namespace tidemark
