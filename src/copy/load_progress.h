#pragma once

#include <algorithm>
#include <cstdint>

#include "core/time.h"

namespace tidemark {

// Shows how far a load has come: a bar on a terminal, log lines otherwise.
class LoadProgress {
 public:
  LoadProgress(std::size_t tables, std::uint64_t total_bytes, Instant now);
  LoadProgress(const LoadProgress&) = delete;
  LoadProgress& operator=(const LoadProgress&) = delete;
  ~LoadProgress();

  [[nodiscard]] double fraction(std::uint64_t bytes) const {
    return static_cast<double>(bytes) /
           static_cast<double>(std::max<std::uint64_t>(total_bytes_, 1));
  }
  void update(std::uint64_t bytes, std::uint64_t rows, Instant now);
  void finish(std::uint64_t rows, Instant now) const;

 private:
  std::uint64_t total_bytes_;
  Instant started_;
  Instant next_update_;
  bool interactive_;
};

}  // namespace tidemark
