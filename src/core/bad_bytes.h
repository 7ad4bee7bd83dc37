// How a source passes on a byte that is no character, inside text that is otherwise UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace tidemark {

// Comes before "x" and the byte's two hex digits. It is U+FDD0, which Unicode keeps for a program's
// own use, so marked text can be stored wherever UTF-8 can.
inline constexpr std::string_view kBadByteMark = "\xEF\xB7\x90";

// Marks each byte that is not valid UTF-8. An existing mark is marked too, so that
// restore_bad_bytes() gives back exactly the input.
std::string mark_bad_bytes(std::string_view text);
std::string restore_bad_bytes(std::string_view marked);

// Replaces each mark with a backslash, so that a bad byte reads as \xNN.
inline std::string escape_bad_bytes(std::string text) {
  for (auto at = text.find(kBadByteMark); at != std::string::npos; at = text.find(kBadByteMark, at))
    text.erase(at, kBadByteMark.size() - 1)[at] = '\\';
  return text;
}

}  // namespace tidemark
