#pragma once

#include <string>
#include <string_view>

#include "format/buffer.h"

namespace tidemark {

// A JSON string with its quotes. UTF-8 passes through.
void write_json_string(Buffer& out, std::string_view text);
std::string json_string(std::string_view text);

// As Java's Jackson writes one, byte for byte. Writing to bytes, it also escapes all above U+FFFF.
void write_jackson_string(Buffer& out, std::string_view text, bool to_bytes);

// Padded standard base64, without quotes.
void write_base64(Buffer& out, std::string_view bytes);

}  // namespace tidemark
