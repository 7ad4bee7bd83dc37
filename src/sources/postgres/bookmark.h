#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/time.h"
#include "sources/source.h"

namespace tidemark::postgres {

// A fact about the source's commit history, as the stream showed it. A slot that contradicts it
// belongs to a server that was restored. Only transactions that change a published table count.
struct Evidence {
  struct Commit {
    Lsn at;
    Timestamp time;

    friend bool operator==(const Commit&, const Commit&) = default;
  };

  std::optional<Commit> commit;
  // Nothing commits in this half-open range, which lies above that commit.
  Lsn quiet_from;
  Lsn quiet_until;

  friend bool operator==(const Evidence&, const Evidence&) = default;
};

// A Checkpoint's bookmark. A stored format: see docs/internals/state.md.
struct Bookmark {
  std::uint32_t timeline = 0;
  std::optional<Evidence> evidence;

  static Bookmark of(const Checkpoint& checkpoint);
  [[nodiscard]] Checkpoint at(Lsn offset) const;
};

}  // namespace tidemark::postgres
