#pragma once

#include <chrono>
#include <optional>

namespace tidemark {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;

// Wall-clock time at PostgreSQL's resolution, counted from 1970.
using Timestamp = std::chrono::sys_time<std::chrono::microseconds>;

// The earlier of two deadlines, where an unset one means never.
inline std::optional<Instant> earlier(std::optional<Instant> a, std::optional<Instant> b) {
  return !a || (b && *b < *a) ? b : a;
}

inline Timestamp wall_clock_now() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

}  // namespace tidemark
