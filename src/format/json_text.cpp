#include "format/json_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "core/text.h"

namespace tidemark {
namespace {

constexpr std::uint64_t each_byte(unsigned char byte) { return 0x0101010101010101ULL * byte; }

// With `astral`, so does the first byte of a character above U+FFFF.
template <bool astral>
bool needs_escape(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte < ' ' || c == '"' || c == '\\' || (astral && byte >= 0xF0);
}

// Subtracting borrows into a byte's top bit exactly when that byte was smaller.
template <bool astral>
[[gnu::always_inline]] inline bool any_needs_escape(const char* eight_bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, eight_bytes, sizeof word);
  const std::uint64_t borrows = (word - each_byte(' ')) | ((word ^ each_byte('"')) - each_byte(1)) |
                                ((word ^ each_byte('\\')) - each_byte(1));
  const std::uint64_t four_top_bits = astral ? word & word << 1U & word << 2U & word << 3U : 0;
  return (((borrows & ~word) | four_top_bits) & each_byte(0x80)) != 0;
}

template <bool astral>
std::size_t plain_prefix(std::string_view text) {
  std::size_t length = 0;
  while (length + 8 <= text.size() && !any_needs_escape<astral>(text.data() + length)) length += 8;
  const bool only_tail_left = length >= 8 && length + 8 > text.size();
  if (only_tail_left && !any_needs_escape<astral>(text.data() + text.size() - 8))
    return text.size();
  while (length < text.size() && !needs_escape<astral>(text[length])) ++length;
  return length;
}

void write_escape(Buffer& out, char c) {
  constexpr std::string_view kHex = "0123456789abcdef";
  switch (c) {
    case '"': out.append("\\\""); break;
    case '\\': out.append("\\\\"); break;
    case '\n': out.append("\\n"); break;
    case '\r': out.append("\\r"); break;
    case '\t': out.append("\\t"); break;
    default:
      out.append("\\u00");
      out.append(kHex[static_cast<unsigned char>(c) / 16]);
      out.append(kHex[static_cast<unsigned char>(c) % 16]);
  }
}

}  // namespace

void write_json_string(Buffer& out, std::string_view text) {
  out.append('"');
  while (true) {
    const std::size_t plain = plain_prefix<false>(text);
    out.append(text.substr(0, plain));
    if (plain == text.size()) break;
    write_escape(out, text[plain]);
    text.remove_prefix(plain + 1);
  }
  out.append('"');
}

void write_jackson_string(Buffer& out, std::string_view text, bool to_bytes) {
  out.append('"');
  while (true) {
    const std::size_t plain = to_bytes ? plain_prefix<true>(text) : plain_prefix<false>(text);
    out.append(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) break;
    const char c = text.front();
    constexpr std::string_view kBrief = "\"\\\b\t\n\f\r";
    if (const auto* const brief = std::ranges::find(kBrief, c); brief != kBrief.end()) {
      out.append('\\');
      out.append(std::string_view{"\"\\btnfr"}[brief - kBrief.begin()]);
      text.remove_prefix(1);
      continue;
    }
    std::u16string units = utf16(text.substr(0, static_cast<unsigned char>(c) < 0xF0 ? 1 : 4));
    if (units.front() == u'\uFFFD') units.resize(1);
    text.remove_prefix(units.size() == 2 ? 4 : 1);
    for (const char16_t unit : units)
      out.append(fmt::format("\\u{:04X}", static_cast<unsigned>(unit)));
  }
  out.append('"');
}

std::string json_string(std::string_view text) {
  Buffer out;
  write_json_string(out, text);
  return std::string{out.view()};
}

void write_base64(Buffer& out, std::string_view bytes) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const auto byte_at = [bytes](std::size_t i) -> std::uint32_t {
    return i < bytes.size() ? static_cast<unsigned char>(bytes[i]) : 0;
  };
  char* next = out.reserve((bytes.size() + 2) / 3 * 4);
  for (std::size_t i = 0; i < bytes.size(); i += 3) {
    const std::uint32_t group = byte_at(i) << 16U | byte_at(i + 1) << 8U | byte_at(i + 2);
    *next++ = kAlphabet[group >> 18U];
    *next++ = kAlphabet[group >> 12U & 63U];
    *next++ = i + 1 < bytes.size() ? kAlphabet[group >> 6U & 63U] : '=';
    *next++ = i + 2 < bytes.size() ? kAlphabet[group & 63U] : '=';
  }
  out.advance_to(next);
}

}  // namespace tidemark
