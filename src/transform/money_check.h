// PostgreSQL stores `money` as a count of the smallest coin, and our sessions print that with two
// decimal places. In a currency that has another number of them, the text is a wrong amount.
#pragma once

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

// Refuses a table that would give the sink such an amount. Throws UsageError.
void require_true_amounts(const SinkConfig& sink, const Survey& survey, const SurveyedTable& table);

}  // namespace tidemark
