#pragma once

#include <optional>
#include <string>
#include <string_view>

// Each gives raw bytes.
namespace tidemark {

std::string md5(std::string_view bytes);
std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);

// Nothing unless it is padded standard base64.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace tidemark
