#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/time.h"

namespace tidemark {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

// "4MiB", "1.5 GB". Nothing if the unit is missing or unknown.
std::optional<std::uint64_t> parse_size(std::string_view text);
// "50ms", "5m". Nothing if the unit is missing or unknown.
std::optional<Duration> parse_duration(std::string_view text);

// These two round, and are for messages.
std::string size_text(std::uint64_t bytes);
std::string duration_text(Duration duration);

}  // namespace tidemark
