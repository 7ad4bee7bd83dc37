#pragma once

#include "api/replies.h"
#include "engine/control.h"
#include "engine/monitor/monitor.h"

namespace tidemark::api {

// Has the engine's thread serve it. Its answer is the body of a 200.
PendingReply ask_engine(Control& control, Monitor& monitor, Control::Request request);

}  // namespace tidemark::api
