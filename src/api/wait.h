#pragma once

#include "api/replies.h"
#include "config/config.h"
#include "engine/monitor/monitor.h"

namespace tidemark::api {

// GET /v1/wait
PendingReply wait_for_position(Monitor& monitor, const ServerRequest& request);

}  // namespace tidemark::api
