#include "core/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <numeric>

#include "core/numbers.h"

namespace tidemark {
namespace {

struct Utf8Character {
  char32_t code = 0xFFFD;
  std::size_t length = 1;
};

Utf8Character first_character(std::string_view text) {
  const auto first = static_cast<unsigned char>(text.front());
  const auto length = static_cast<unsigned>(std::countl_one(first));
  if (length == 0) return {first};
  if (length == 1 || length > std::min<std::size_t>(4, text.size())) return {};
  char32_t code = first & 0x7FU >> length;
  for (const char c : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::countl_one(byte) != 1) return {};
    code = code << 6U | (byte & 0x3FU);
  }
  constexpr std::array<char32_t, 3> kLeastOfLength{0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastOfLength.at(length - 2) || code > 0x10FFFF || is_surrogate) return {};
  return {code, length};
}

}  // namespace

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) joined += separator;
    joined += parts[i];
  }
  return joined;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    if (!part.empty()) parts.push_back(part);
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const auto first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string ascii_lower(std::string_view text) {
  std::string lowered{text};
  for (char& c : lowered) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lowered;
}

std::u16string utf16(std::string_view text) {
  std::u16string units;
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    if (length == 4) units += static_cast<char16_t>(0xD7C0 + (code >> 10U));
    units += static_cast<char16_t>(length == 4 ? 0xDC00 + (code & 0x3FFU) : code);
    text.remove_prefix(length);
  }
  return units;
}

std::string as_utf8(std::string_view text) {
  std::string mended{text};
  for (std::size_t i = 0; i < text.size();) {
    const auto [code, length] = first_character(text.substr(i));
    if (code == 0xFFFD && length == 1) mended[i] = '?';
    i += length;
  }
  return mended;
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i];
      continue;
    }
    const auto byte = parse_integer<unsigned char>(text.substr(i + 1, 2), 16);
    if (!byte || *byte == 0 || i + 2 >= text.size()) return std::nullopt;
    decoded += static_cast<char>(*byte);
    i += 2;
  }
  return decoded;
}

std::string hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits;
  digits.reserve(2 * bytes.size());
  for (const char byte : bytes) {
    digits += kDigits[static_cast<unsigned char>(byte) / 16];
    digits += kDigits[static_cast<unsigned char>(byte) % 16];
  }
  return digits;
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || c == '-' || c == '_' || c == '.' || c == '~') {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

bool is_spelled_alike(std::string_view one, std::string_view other) {
  const auto is_separator = [](char c) { return c == '_' || c == '-' || c == ' '; };
  const auto lower = [](char c) {
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  };
  bool has_begun = false;
  while (!one.empty() && !other.empty() && lower(one.front()) == lower(other.front())) {
    has_begun = has_begun || !is_separator(one.front());
    for (std::string_view* const rest : {&one, &other}) {
      rest->remove_prefix(1);
      while (has_begun && !rest->empty() && is_separator(rest->front())) rest->remove_prefix(1);
    }
  }
  return one.empty() && other.empty();
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (c == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::string_view nearest(std::string_view word, const std::vector<std::string_view>& candidates) {
  return std::ranges::min(candidates, {}, [word](std::string_view candidate) {
    return edit_distance(word, candidate);
  });
}

std::string one_line(std::string_view text) {
  std::string line{text};
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return line;
}

}  // namespace tidemark
