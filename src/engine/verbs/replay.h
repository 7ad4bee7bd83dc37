#pragma once

#include "engine/verbs/engine_link.h"
#include "engine/verbs/verb.h"

namespace tidemark {

// Moves a log's cursor back within the journal, and says from where it goes on. Throws StopError.
std::string replay(const VerbRequest& request, const std::string& sink, const EngineLink& link);

}  // namespace tidemark
