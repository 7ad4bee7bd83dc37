#pragma once

#include "api/changes.h"
#include "api/verbs.h"
#include "engine/control.h"
#include "engine/monitor/monitor.h"

namespace tidemark::api {

// The API on one socket. See docs/reference/api.md.
class Server {
 public:
  // Serves the state directory's Unix socket, whose file mode is its guard. The caller must hold
  // the directory's lock.
  Server(Monitor& monitor, Verbs& verbs, Control& control);
  // Serves TCP, where the checks of guard.h apply.
  Server(Monitor& monitor, Verbs& verbs, net::ListenAddress address);

 private:
  Server(Monitor& monitor, Verbs& verbs, Control* control, Descriptor listener,
         net::ServerCertificate certificate);

  PendingReply answer(const ServerRequest& request);
  PendingReply route(const ServerRequest& request);
  std::optional<ServerReply> answer_without_token(const ServerRequest& request);

  Monitor& monitor_;
  Verbs& verbs_;
  // Null on TCP.
  Control* control_;
  ChangeFeed feed_;
  net::HttpServer http_;
  Monitor::Subscription news_;
};

}  // namespace tidemark::api
