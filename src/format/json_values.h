#pragma once

#include <string_view>

#include "core/schema.h"
#include "format/buffer.h"

namespace tidemark {

// Writes the server's text for a value as JSON. Numbers are copied digit for digit and never
// parsed. Loads and the stream both come through here. Throws MalformedValue.
using JsonValueWriter = void (*)(Buffer& out, std::string_view text, const Type& type);

JsonValueWriter json_value_writer(TypeKind kind);

}  // namespace tidemark
