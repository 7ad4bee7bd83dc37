#pragma once

#include <algorithm>

#include "core/time.h"

namespace tidemark {

// Keeps a recurring chore to a share of the time, by resting a multiple of what it last took.
class DutyCycle {
 public:
  explicit DutyCycle(int rest_factor, Duration shortest_rest = {},
                     Duration longest_rest = Duration::max())
      : rest_factor_{rest_factor}, shortest_rest_{shortest_rest}, longest_rest_{longest_rest} {}

  [[nodiscard]] Instant due() const { return due_; }
  [[nodiscard]] bool is_due(Instant now) const { return now >= due_; }
  void ran(Instant began, Instant ended) {
    due_ = ended + std::clamp(rest_factor_ * (ended - began), shortest_rest_, longest_rest_);
  }
  // Makes the chore due at once.
  void hurry() { due_ = {}; }

 private:
  int rest_factor_;
  Duration shortest_rest_;
  Duration longest_rest_;
  Instant due_;
};

}  // namespace tidemark
