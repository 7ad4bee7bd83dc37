// What a cache must still know of its keys once its progress hash has been evicted or deleted. It
// is kept in the sink's notes. A stored format: see docs/reference/redis.md.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/hidings.h"
#include "sinks/sink.h"

namespace tidemark::redis {

// What the keys of one form hold.
struct FormContent {
  std::string table;
  // See KeyPattern::kinds().
  std::string kinds;
  // What every one of the keys hides.
  Hidings hidings;

  friend bool operator==(const FormContent&, const FormContent&) = default;
};

struct FormNotes {
  // By glob.
  using Contents = std::map<std::string, FormContent>;

  // The server that they are about, and the source that its hash was last told.
  std::string server;
  std::string source;
  // The name of each form's claim, by its glob.
  std::map<std::string, std::string> claims;
  // Of the present forms, and of former ones whose keys may remain.
  Contents contents;

  // Nothing if none have been saved.
  static std::optional<FormNotes> load(const Notes& notes);
  void save(const Notes& notes) const;

  friend bool operator==(const FormNotes&, const FormNotes&) = default;
};

}  // namespace tidemark::redis
