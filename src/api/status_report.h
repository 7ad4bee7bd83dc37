#pragma once

#include <string>
#include <string_view>

#include "config/config.h"
#include "engine/monitor/status.h"

namespace tidemark::api {

// The body of GET /v1/status. A stable format: see docs/reference/api.md.
std::string status_json(const Status& status);
// That body, for people.
std::string status_text(std::string_view json);

}  // namespace tidemark::api
