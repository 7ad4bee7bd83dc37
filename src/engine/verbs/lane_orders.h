// The verbs that only change a lane's record: pause, resume, skip, forget and acknowledge. So they
// also work while the pipeline is stopped.
#pragma once

#include "engine/verbs/engine_link.h"
#include "engine/verbs/verb.h"

namespace tidemark {

[[nodiscard]] bool only_edits_record(Verb verb);
// The sinks that the request names, or else that the verb takes by default. Throws UsageError.
std::vector<std::string> sinks_of(const VerbRequest& request, const Config& config);

// Each returns once the record is saved, and says what it has done. Throws StopError.
std::string order_at_rest(Verb verb, const std::string& sink, const Config& config,
                          StateKeeper& state);
// As order_at_rest(), for a running pipeline. Also waits for the lane to obey.
std::string order_lane(const VerbRequest& request, const std::string& sink, const EngineLink& link);

}  // namespace tidemark
