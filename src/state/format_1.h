#pragma once

#include "os/stored_json.h"
#include "state/state.h"

namespace tidemark {

// Reads a state.json of format 1, whose source was always PostgreSQL.
State decode_format_1(const stored::Json& document);

}  // namespace tidemark
