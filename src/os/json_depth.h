#pragma once

#include <optional>
#include <string_view>

namespace tidemark {

// The nesting limit for JSON that we parse, since nlohmann::json copies, compares and prints values
// by recursion.
inline constexpr int kDeepestJson = 64;

// The offset of the first bracket that is nested deeper than kDeepestJson, if any.
inline std::optional<std::size_t> find_too_deep_json(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quoted && c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '}' || c == ']') --depth;
    if ((c == '{' || c == '[') && ++depth > kDeepestJson) return at;
  }
  return std::nullopt;
}

}  // namespace tidemark
