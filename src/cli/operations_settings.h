#pragma once

#include "config/config.h"
#include "core/settings.h"

namespace tidemark {

// Both throw UsageError.
ApiConfig read_api(const Setting& section);
// The config's source must have been read.
void read_state_store(const Setting& section, Config& config);

}  // namespace tidemark
