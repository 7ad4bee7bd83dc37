#pragma once

#include <array>
#include <string_view>

#include "format/malformed_value.h"

namespace tidemark {

// Decodes PostgreSQL's hex form of bytea piece by piece, so that a huge value is never held twice.
// Every piece but the last is a multiple of three bytes long, which suits base64.
template <typename OnBytes>
void for_each_bytea_piece(std::string_view text, OnBytes on_bytes) {
  if (!text.starts_with("\\x") || text.size() % 2 != 0) throw MalformedValue{"hex bytes"};
  const auto nibble = [](char c) {
    if (c >= '0' && c <= '9') return c - '0';
    if (c >= 'a' && c <= 'f') return c - 'a' + 10;
    throw MalformedValue{"hex bytes"};
  };
  std::array<char, 768> piece;  // NOLINT(*-member-init): filled before it is read
  for (std::size_t at = 2; at < text.size();) {
    std::size_t size = 0;
    for (; size < piece.size() && at < text.size(); ++size, at += 2) {
      piece[size] = static_cast<char>((nibble(text[at]) * 16) + nibble(text[at + 1]));
    }
    on_bytes(std::string_view{piece.data(), size});
  }
}

}  // namespace tidemark
