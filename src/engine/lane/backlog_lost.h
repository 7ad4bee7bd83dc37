#pragma once

#include <fmt/core.h>

#include <stdexcept>

#include "core/error.h"
#include "core/position.h"

namespace tidemark {

// The journal lacks what a lane needs next, and so does the source.
class BacklogLost : public std::runtime_error {
 public:
  BacklogLost(Lsn from, Lsn to)
      : std::runtime_error{fmt::format("the journal has lost the changes from {} to {}",
                                       from.text(), to.text())} {}

  // For a sink that cannot be rebuilt from its tables.
  [[nodiscard]] StopError as_stop() const {
    return StopError{
        GapError{what()}.cause(),
        "stop the pipeline, replace the journal's directory with the lost one and start again, or "
        R"(set on_gap = "reload" under [source] to go on without those changes and send this )"
        "sink every table again"};
  }
};

}  // namespace tidemark
