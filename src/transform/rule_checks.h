#pragma once

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

// Refuses paths, expressions and `changed` that cannot work on these tables, which are all of the
// sink's. Throws StopError.
void require_rules_to_work(const SinkConfig& sink, const std::vector<const SurveyedTable*>& tables);

// Refuses a `where` or `operations` that would drop events of that outbox without naming it. Their
// rows may then be deleted. Throws UsageError.
void require_no_chance_filter(const SinkConfig& sink, const Table& outbox);

// A log's update must be judged by its own values, and not by later ones. Refuses a filter that no
// update of the table would carry values for, and warns if some might not. Throws StopError.
void require_updates_to_be_judgeable(const SinkConfig& log_sink, const Table& table);

// Refuses to send a generated column that reads a hidden one, unless a rule names it. Throws
// UsageError.
void require_no_generated_leak(const SinkConfig& sink, const Survey& survey,
                               const SurveyedTable& table);

}  // namespace tidemark
