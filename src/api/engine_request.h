#pragma once

#include "api/replies.h"
#include "engine/control.h"
#include "engine/monitor/monitor.h"

namespace tidemark::api {

// Has the engine's thread serve `request`, whose answer becomes the body of a 200. A standby
// instance answers 409.
PendingReply ask_engine(Control& control, Monitor& monitor, Control::Request request);

}  // namespace tidemark::api
