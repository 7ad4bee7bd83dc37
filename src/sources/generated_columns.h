#pragma once

#include <set>
#include <string>

#include "core/schema.h"

namespace tidemark {

// Implemented by a Survey that knows what its generated columns are computed from.
class GeneratedColumns {
 public:
  virtual ~GeneratedColumns() = default;

  // The names of the columns that this one reads. `table` is one of the survey's shapes.
  [[nodiscard]] virtual std::set<std::string> inputs_of(const Table& table,
                                                        const Column& column) const = 0;
};

}  // namespace tidemark
