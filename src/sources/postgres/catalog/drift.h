#pragma once

#include <optional>
#include <string>

#include "state/state.h"

namespace tidemark {

// A change to a table's rows that is not in the stream.
struct Drift {
  // Follows the table's name.
  std::string reason;
  Backfill::Removal removal = Backfill::Removal::None;
  // Only a column's name or presence has changed, which is no news to a log.
  bool only_mirrors = false;
  // The catalog cannot tell it from something harmless, so it is no cause to stop.
  bool uncertain = false;
};

std::optional<Drift> find_drift(const postgres::TableLayout& before,
                                const postgres::TableLayout& now,
                                const postgres::LayoutClues& clues);
// One that mends both.
std::optional<Drift> worse(std::optional<Drift> a, std::optional<Drift> b);

}  // namespace tidemark
