#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/event.h"

namespace tidemark {

// Builds protocol messages by hand, field by field.
class Wire {
 public:
  explicit Wire(char tag, std::optional<Xid> streamed_xid = std::nullopt) : bytes_{tag} {
    if (streamed_xid) int32(*streamed_xid);
  }

  Wire& byte(char value) { return integer(static_cast<unsigned char>(value), 1); }
  Wire& int16(std::uint64_t value) { return integer(value, 2); }
  Wire& int32(std::uint64_t value) { return integer(value, 4); }
  Wire& int64(std::uint64_t value) { return integer(value, 8); }
  Wire& raw(const std::string& text) {
    bytes_ += text;
    return *this;
  }
  Wire& string(const std::string& text) { return raw(text).byte('\0'); }
  // "NULL" and "TOAST" stand for the two kinds without text.
  Wire& tuple(char kind, const std::vector<std::string>& values) {
    byte(kind).int16(values.size());
    for (const std::string& value : values) {
      if (value == "NULL" || value == "TOAST") {
        byte(value == "NULL" ? 'n' : 'u');
      } else {
        byte('t').int32(value.size()).raw(value);
      }
    }
    return *this;
  }

  operator std::string() const { return bytes_; }  // NOLINT(*-explicit-*): reads as a literal

 private:
  Wire& integer(std::uint64_t value, int size) {
    while (size-- > 0) bytes_ += static_cast<char>(value >> (8 * size));
    return *this;
  }

  std::string bytes_;
};

}  // namespace tidemark
