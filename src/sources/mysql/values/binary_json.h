#pragma once

#include <string_view>

#include "format/buffer.h"

namespace tidemark::mysql {

// MySQL's binary JSON, as the text that a SELECT gives. Throws UnreadableEvent.
void write_json(Buffer& out, std::string_view document);
// The same after a partial update's edits.
void write_edited_json(Buffer& out, std::string_view document, std::string_view edits);

}  // namespace tidemark::mysql
