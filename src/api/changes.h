#pragma once

#include <memory>

#include "api/replies.h"
#include "config/config.h"
#include "engine/monitor/monitor.h"

namespace tidemark::api {

// GET /v1/changes, by long poll or as server-sent events.
class ChangeFeed {
 public:
  explicit ChangeFeed(Monitor& monitor) : monitor_{monitor} {}
  PendingReply answer(const ServerRequest& request);

 private:
  Monitor& monitor_;
  // Each reader holds a copy, so use_count() counts the readers. They are limited because each can
  // hold a page in memory.
  std::shared_ptr<const int> seat_ = std::make_shared<int>();
};

}  // namespace tidemark::api
