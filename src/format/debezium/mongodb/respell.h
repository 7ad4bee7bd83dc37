// From our Extended JSON to Debezium's. It works on text, since that is what a shape has hidden
// fields in.
#pragma once

#include <string_view>

#include "format/buffer.h"
#include "format/debezium/mongodb/number_types.h"

namespace tidemark::debezium {

enum class Spelling : std::uint8_t {
  Document,       // The Java driver's legacy "strict" mode.
  Key,            // Its relaxed mode.
  UpdatedFields,  // Its relaxed mode, with a space after each comma.
};

// `json` must be well formed.
void respell(Buffer& out, std::string_view json, Spelling spelling, NumberTypes types = {});

}  // namespace tidemark::debezium
