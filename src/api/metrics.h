#pragma once

#include <string>

#include "config/config.h"
#include "engine/monitor/status.h"

namespace tidemark::api {

// Prometheus's text format. The names are stable: see docs/reference/api.md.
std::string metrics_text(const Status& status);

}  // namespace tidemark::api
