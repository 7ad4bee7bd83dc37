#pragma once

#include <functional>

#include "api/replies.h"
#include "engine/control.h"
#include "engine/monitor/monitor.h"
#include "engine/verbs/backfill.h"

namespace tidemark::api {

// Both ends of the routes through which `backfill` and `verify --repair` reach the pipeline. They
// carry SQL, so only the Unix socket serves them. Their messages are private to one release.
inline constexpr std::string_view kBackfillsPath = "/private/backfills";

PendingReply answer_about_backfills(Control& control, Monitor& monitor,
                                    const ServerRequest& request);

class Client;

// Asks the running pipeline for a backfill and returns the job's id, after waiting until the
// pipeline streams. This and the next two throw StopError.
std::string submit_backfill(Client& pipeline, const BackfillRequest& request);
// How the names of the running pipeline's source are read.
Naming ask_for_naming(Client& pipeline);
void wait_for_backfill(Client& pipeline, const BackfillRequest& request, const std::string& id,
                       const std::function<void(const BackfillStatus&)>& on_status);

}  // namespace tidemark::api
