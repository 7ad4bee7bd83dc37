#pragma once

#include "engine/supervisor.h"
#include "engine/verbs/reload.h"

namespace tidemark::api {

// The whole of `tidemark run`: the pipeline, its API, the verify schedule, and word to systemd.
void run_service(const Config& config, ConfigOrigin& origin, std::optional<Until> until,
                 const std::stop_token& stop);

// Only the pipeline and its Unix socket, for a command that needs it for a while.
void run_unannounced(const Config& config, const std::stop_token& stop);

}  // namespace tidemark::api
