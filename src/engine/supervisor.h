#pragma once

#include "pipeline/session.h"

namespace tidemark {

// Runs sessions, one after another, until `until` is reached or a stop is requested. Between them
// it waits for as long as another instance holds the lease. Throws StopError and GaveUp.
void run_pipeline(const Host& host, std::optional<Until> until);

void stand_by(Monitor& monitor);

}  // namespace tidemark
