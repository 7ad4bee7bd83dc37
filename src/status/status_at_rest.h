#pragma once

#include <stop_token>

#include "config/config.h"
#include "engine/monitor/status.h"

namespace tidemark {

// The status of a pipeline that is not running here, from its state and its slot.
Status status_at_rest(const std::shared_ptr<const Config>& config, const std::stop_token& stop);

}  // namespace tidemark
