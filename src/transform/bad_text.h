#pragma once

#include "core/arena.h"
#include "core/event.h"
#include "sinks/sink.h"

namespace tidemark {

// Rejects a shaped event that holds a byte which is no character (see postgres/server_text.h), and
// returns false. Without `rejects` it only warns.
// An old value that only describes the row, and does not find it, is left out
// instead, so that the update which corrects a row is delivered.
bool screen_text(Event& event, Arena& arena, Rejects* rejects);

}  // namespace tidemark
