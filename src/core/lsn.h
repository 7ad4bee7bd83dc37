#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tidemark {

// A place in the source's log. PostgreSQL's is a byte position in the WAL.
class Lsn {
 public:
  constexpr Lsn() = default;
  constexpr explicit Lsn(std::uint64_t offset) : offset_{offset} {}

  // Reads PostgreSQL's spelling, such as 0/16B3E08.
  static std::optional<Lsn> parse(std::string_view text);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] constexpr std::uint64_t offset() const { return offset_; }
  // The least offset above this one.
  [[nodiscard]] constexpr Lsn next() const { return Lsn{offset_ + 1}; }
  // An LSN above every one that a source gives.
  static constexpr Lsn never() { return Lsn{UINT64_MAX}; }
  friend constexpr auto operator<=>(Lsn, Lsn) = default;

 private:
  std::uint64_t offset_ = 0;
};

}  // namespace tidemark
