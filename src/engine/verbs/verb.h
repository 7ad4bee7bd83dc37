#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/position.h"
#include "core/time.h"

// What a person can tell a lane to do. See docs/reference/verbs.md.
namespace tidemark {

enum class Verb : std::uint8_t {
  Pause,
  Resume,
  Skip,
  Redrive,
  Replay,
  Reload,
  Forget,
  Acknowledge
};
inline constexpr std::array<std::string_view, 8> kVerbNames{
    "pause", "resume", "skip", "redrive", "replay", "reload", "forget", "acknowledge"};
inline std::string_view verb_name(Verb verb) {
  return kVerbNames.at(static_cast<std::size_t>(verb));
}

struct VerbRequest {
  Verb verb = Verb::Pause;
  // Empty for all, where the verb allows that.
  std::vector<std::string> sinks;
  // Where a replay starts: exactly one of these two is set.
  std::optional<Duration> since;
  std::optional<Lsn> from;
  // For a skip: the id of the only row that it may set aside. Empty for whichever is refused.
  std::string row;
};

// What was done, a sentence each.
struct VerbReport {
  std::vector<std::string> lines;
  // Dead letters that a redrive has left.
  std::uint64_t left = 0;
};

}  // namespace tidemark
