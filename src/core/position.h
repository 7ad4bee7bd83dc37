#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "core/lsn.h"

namespace tidemark {

// An event's place in the stream: the same on every replay, and increasing within one epoch.
//
// A message sent outside any transaction has seq 0. Its LSN can equal the commit LSN of the next
// transaction, so it sorts before that transaction's begin.
struct Position {
  Lsn commit_lsn;
  std::uint64_t step = 0;

  static constexpr Position begin_of(Lsn commit_lsn) { return {commit_lsn, 1}; }
  static constexpr Position change(Lsn commit_lsn, std::uint64_t seq) {
    return {commit_lsn, seq == 0 ? 0 : seq + 1};
  }
  static constexpr Position commit_of(Lsn commit_lsn) {
    return {commit_lsn, std::numeric_limits<std::uint64_t>::max()};
  }

  // The stored spelling, such as 0/16B3E08:3.
  static std::optional<Position> parse(std::string_view text);
  [[nodiscard]] std::string text() const;

  friend constexpr auto operator<=>(const Position&, const Position&) = default;
};

// One unbroken stream. After a gap LSNs may be lower than before, so positions compare only within
// an epoch. The number orders epochs; the random id tells apart two pipelines at the same number.
struct Epoch {
  std::uint64_t number = 0;
  std::string id;

  friend bool operator==(const Epoch&, const Epoch&) = default;
};

// Whether `text` has the form of the epoch ids that Tidemark makes.
inline bool is_epoch_id(std::string_view text) {
  return text.size() == 16 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace tidemark
