#pragma once

#include <vector>

#include "config/config.h"

namespace tidemark {

// Rules that hide all that any of these sinks hides, and do nothing else.
inline std::vector<ShapeRule> borrow_hiding_rules(const std::vector<SinkConfig>& sinks) {
  std::vector<ShapeRule> rules;
  for (const SinkConfig& sink : sinks) {
    for (const ShapeRule& rule : sink.shape) {
      if (!rule.hides_columns() && rule.computed.empty()) continue;
      rules.push_back({.tables = rule.tables.empty() ? sink.tables : rule.tables,
                       .include = rule.include,
                       .exclude = rule.exclude,
                       .exclude_keeps_key = rule.exclude_keeps_key,
                       .masks = rule.masks,
                       .json_hidings = rule.json_hidings,
                       .is_borrowed = true});
      // A computed column may hide the one whose place it takes.
      for (const ComputedColumn& column : rule.computed)
        rules.back().exclude.push_back({column.name});
    }
  }
  return rules;
}

}  // namespace tidemark
