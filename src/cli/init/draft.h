#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "core/problem.h"
#include "core/settings.h"

namespace tidemark::init {

// A first config, and what its user must be told.
struct Draft {
  std::string text;
  // Tables that are left out, and what `check` will find in the source.
  std::vector<Problem> problems;
  // The config has a commented-out rule for columns that look sensitive.
  bool suggests_rules = false;
  // For each of its variables: "NAME to WHAT".
  std::vector<std::string> variables;
};

// `settings` are the command line's. It reads the source, changes nothing, and reaches no sink.
Draft draft_config(const Setting& settings, const std::stop_token& stop);

}  // namespace tidemark::init
