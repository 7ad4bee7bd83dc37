#pragma once

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

// Refuses paths, expressions and `changed` that cannot work on these tables, which are all of the
// sink's. Throws StopError.
void require_rules_to_work(const SinkConfig& sink, const std::vector<const SurveyedTable*>& tables);

}  // namespace tidemark
