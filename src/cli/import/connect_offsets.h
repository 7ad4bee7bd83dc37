#pragma once

#include <string>

#include "os/stored_json.h"

namespace tidemark::importing {

// The one offset in what GET /connectors/NAME/offsets answers. The text may also be that answer's
// entry, or the offset alone. Anything else gives a value that lacks an offset's members.
inline stored::Json offset_in_answer(const std::string& text) {
  stored::Json offset = stored::Json::parse(text, nullptr, false);
  if (offset.contains("offsets") && offset["offsets"].is_array() && offset["offsets"].size() == 1)
    offset = stored::Json(offset["offsets"][0]);
  if (offset.contains("offset")) offset = stored::Json(offset["offset"]);
  return offset;
}

}  // namespace tidemark::importing
