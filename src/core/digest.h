#pragma once

#include <optional>
#include <string>
#include <string_view>

// These return the digest's raw bytes, not hex.
namespace tidemark {

std::string md5(std::string_view bytes);
std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);

// Returns nothing unless `text` is padded standard base64.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace tidemark
