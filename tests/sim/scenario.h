#pragma once

#include "config/config.h"
#include "sim/random.h"

namespace tidemark::sim {

// Each of these must be caught, or the simulation proves nothing. None needs a change to the
// engine.
enum class Plant : std::uint8_t {
  Nothing,
  ConfirmBeforeSync,
  TrimPastCursor,
  LetGoUnrecorded,
  AckOnAcceptance
};

// The settings of one run, and which of the rarer faults it has.
struct Scenario {
  Scenario(Random& random, Plant plant);

  // Without sinks.
  Config config;
  std::size_t tables;
  std::size_t sinks;
  std::size_t touch_memory;
  // The source is like a binlog: nothing keeps it, and its loads are at no one moment.
  bool pins_nothing;
  bool has_tiny_budget;
  bool has_tiny_journal;
  bool has_failing_disk;
  bool loses_journal;
  bool drops_slot;
  bool removes_sinks;

  [[nodiscard]] bool journal_can_hold() const {
    return !has_tiny_journal && !has_failing_disk && !config.state_table;
  }
};

}  // namespace tidemark::sim
