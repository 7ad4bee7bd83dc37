#pragma once

#include "status/assessment.h"

namespace tidemark {

// The part of assess() that asks whether each sink holds the right rows: its loads, drift, verify's
// verdicts and dead letters.
void assess_copies(const Status& status, Assessment& result);

}  // namespace tidemark
