#pragma once

#include "engine/verbs/engine_link.h"
#include "engine/verbs/verb.h"

namespace tidemark {

// Sends a sink's dead letters again, and adds the outcome to `report`. A letter leaves the file
// only once its row is durable in the sink or is a new letter, so a crash loses none. One at a time
// for each sink. Throws StopError.
void redrive(const std::string& sink, const EngineLink& link, VerbReport& report);

}  // namespace tidemark
