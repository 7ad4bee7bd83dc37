#pragma once

#include "os/stored_json.h"
#include "state/state.h"

namespace tidemark {

// Format 1 of state.json. Fields that it has gained since are optional.
stored::Json encode_state(const State& state);
State decode_state(const stored::Json& document);

}  // namespace tidemark
