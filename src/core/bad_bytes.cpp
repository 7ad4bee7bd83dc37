#include "core/bad_bytes.h"

#include <cstdint>

#include "core/numbers.h"
#include "core/text.h"

namespace tidemark {

std::string mark_bad_bytes(std::string_view text) {
  const std::string mended = as_utf8(text);
  std::string out;
  for (std::size_t i = 0, mark_end = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with(kBadByteMark)) mark_end = i + kBadByteMark.size();
    if (mended[i] == text[i] && i >= mark_end) {
      out += text[i];
    } else {
      ((out += kBadByteMark) += 'x') += hex(text.substr(i, 1));
    }
  }
  return out;
}

std::string restore_bad_bytes(std::string_view marked) {
  const std::string mark = std::string{kBadByteMark} + 'x';
  std::string text{marked};
  for (auto at = text.find(mark); at != std::string::npos; at = text.find(mark, at + 1)) {
    if (const auto byte = parse_integer<std::uint8_t>(text.substr(at + mark.size(), 2), 16))
      text.replace(at, mark.size() + 2, 1, static_cast<char>(*byte));
  }
  return text;
}

}  // namespace tidemark
