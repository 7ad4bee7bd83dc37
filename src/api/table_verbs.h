#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "api/replies.h"
#include "engine/verbs/engine_link.h"

// The routes that act on a sink's tables. Unlike the commands' private route they take no SQL, so
// they are served over TCP too.
namespace tidemark::api {

inline constexpr std::string_view kBackfillRoute = "/v1/backfill";
inline constexpr std::string_view kVerifyRoute = "/v1/verify";

// A verb's work, which runs on a thread of its own, and gives the body of a 200.
using VerbWork = std::function<std::string(const EngineLink&)>;

// Each reads its request at once, and throws UsageError.
VerbWork backfill_work(const Config& config, const ServerRequest& request);
VerbWork verify_work(const Config& config, const ServerRequest& request);

}  // namespace tidemark::api
