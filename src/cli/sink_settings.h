#pragma once

#include <vector>

#include "config/config.h"
#include "core/settings.h"

namespace tidemark {

// Both throw UsageError.
std::vector<SinkConfig> read_sinks(const Setting& sinks, const std::filesystem::path& state_dir);
OutboxConfig read_outbox(const Setting& section);

}  // namespace tidemark
