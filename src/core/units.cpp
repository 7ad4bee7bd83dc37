#include "core/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "core/text.h"

namespace tidemark {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr std::array<Unit, 9> kSizeUnits{{{"b", 1},
                                          {"kb", 1e3},
                                          {"mb", 1e6},
                                          {"gb", 1e9},
                                          {"tb", 1e12},
                                          {"kib", 0x1p10},
                                          {"mib", 0x1p20},
                                          {"gib", 0x1p30},
                                          {"tib", 0x1p40}}};
constexpr std::array<Unit, 7> kNanosecondUnits{{{"us", 1e3},
                                                {"ms", 1e6},
                                                {"s", 1e9},
                                                {"m", 60e9},
                                                {"min", 60e9},
                                                {"h", 3600e9},
                                                {"d", 86400e9}}};

// Leaves room to add the result to a clock reading or a file offset.
constexpr double kLargestQuantity = 0x1p61;

std::optional<std::uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  text = trim(text);
  const char* const first = text.data();
  const char* const last = first + text.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(first, last, number, std::chars_format::fixed);
  const std::string name = ascii_lower(trim({stop, last}));
  const auto unit = std::ranges::find(units, name, &Unit::name);
  if (error != std::errc{} || unit == units.end()) return std::nullopt;
  const double quantity = number * unit->factor;
  if (quantity >= 0 && quantity <= kLargestQuantity) return static_cast<std::uint64_t>(quantity);
  return std::nullopt;
}

}  // namespace

std::optional<std::uint64_t> parse_size(std::string_view text) {
  return parse_quantity(text, kSizeUnits);
}

std::optional<Duration> parse_duration(std::string_view text) {
  const auto nanoseconds = parse_quantity(text, kNanosecondUnits);
  if (!nanoseconds) return std::nullopt;
  return std::chrono::nanoseconds{*nanoseconds};
}

std::string size_text(std::uint64_t bytes) {
  const auto in = [bytes](std::uint64_t unit) {
    return static_cast<double>(bytes) / static_cast<double>(unit);
  };
  if (bytes >= kGiB) return fmt::format("{:.4g}GiB", in(kGiB));
  if (bytes >= kMiB) return fmt::format("{:.4g}MiB", in(kMiB));
  if (bytes >= kKiB) return fmt::format("{:.4g}KiB", in(kKiB));
  return fmt::format("{}B", bytes);
}

std::string duration_text(Duration duration) {
  const auto milliseconds = std::chrono::round<std::chrono::milliseconds>(duration).count();
  const auto seconds = std::chrono::round<std::chrono::seconds>(duration).count();
  if (milliseconds < 1000) return fmt::format("{}ms", milliseconds);
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

}  // namespace tidemark
