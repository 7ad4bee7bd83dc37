#pragma once

#include "core/settings.h"
#include "os/log.h"
#include "pipeline/config.h"

namespace tidemark {

// Both throw UsageError.
Config read_config(const Setting& root);
log::Options read_log_options(const Setting& root);

}  // namespace tidemark
