#pragma once

#include <optional>
#include <stop_token>

#include "engine/control.h"
#include "engine/parts.h"
#include "state/state_store.h"

namespace tidemark {

// Runs an engine whenever this instance holds the lease, until it is done or `stop` is set. The
// config is the monitor's. Throws StopError and GaveUp.
void run_pipeline(StateStore& store, Monitor& monitor, Control& control, std::optional<Until> until,
                  const std::stop_token& stop);

// Enters the standing-by phase and logs that, unless the monitor is in it already.
void stand_by(Monitor& monitor);

}  // namespace tidemark
