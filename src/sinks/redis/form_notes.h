// What a cache must still know of its keys once its progress hash has been evicted or deleted. It
// is kept in the sink's notes. A stored format: see docs/reference/redis.md.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "sinks/sink.h"

namespace tidemark::redis {

struct FormNotes {
  // The server that they are about, and the source that its hash was last told.
  std::string server;
  std::string source;
  // The name of each form's claim, by its glob.
  std::map<std::string, std::string> claims;

  // Nothing if none have been saved.
  static std::optional<FormNotes> load(const Notes& notes);
  void save(const Notes& notes) const;

  friend bool operator==(const FormNotes&, const FormNotes&) = default;
};

}  // namespace tidemark::redis
