#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tidemark {

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
// Empty parts are left out of the result.
std::vector<std::string_view> split(std::string_view text, char separator);
inline bool contains_text(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
std::string_view trim(std::string_view text);
std::string ascii_lower(std::string_view text);
// Replaces control characters with spaces. Names from the database may hold anything, and must not
// forge a log line or steer a terminal.
std::string one_line(std::string_view text);

// Escapes all but the characters that are unreserved in every part of a URL.
std::string percent_encode(std::string_view text);

// Nothing if an escape is malformed, or gives a NUL.
std::optional<std::string> percent_decode(std::string_view text);
// Converts from UTF-8. A byte that starts no whole character gives U+FFFD.
std::u16string utf16(std::string_view text);

// Replaces each byte that is not valid UTF-8 with a question mark.
std::string as_utf8(std::string_view text);
// Two lower-case digits for each byte.
std::string hex(std::string_view bytes);

// Whether two names are equal but for ASCII case, underscores, hyphens and spaces. Those that lead
// a name do count, since `_id` is not `id`.
bool is_spelled_alike(std::string_view one, std::string_view other);
// How many bytes must be added, removed or replaced.
std::size_t edit_distance(std::string_view from, std::string_view to);
// The candidate that takes the fewest edits to reach from `word`. There must be one.
std::string_view nearest(std::string_view word, const std::vector<std::string_view>& candidates);

}  // namespace tidemark
