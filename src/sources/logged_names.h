// A table that came and went is owed only to logs, and costs every lane a new start of the stream.
// A source cannot tell a log from a mirror, so capture tells it which names are worth that.
#pragma once

#include <optional>
#include <vector>

#include "core/names.h"

namespace tidemark {

struct LoggedNames {
  // Nothing means every name.
  std::optional<std::vector<TablePattern>> patterns;

  [[nodiscard]] bool contains(const TableName& name) const {
    return !patterns || any_matches(*patterns, name);
  }
};

// Implemented by a Source whose stream shows such tables.
class ServesLogs {
 public:
  virtual ~ServesLogs() = default;

  // Before the first survey.
  virtual void set_logged_names(LoggedNames names) = 0;
};

}  // namespace tidemark
