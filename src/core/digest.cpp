#include "core/digest.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>
#include <vector>

#include "core/error.h"

namespace tidemark {
namespace {

struct DigestBytes {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;

  [[nodiscard]] std::string if_made(bool made) const {
    if (!made) throw StopError{"OpenSSL refused to make a digest", "check its configuration"};
    return {bytes.begin(), bytes.begin() + size};
  }
};

std::string digest_with(const EVP_MD* algorithm, std::string_view bytes) {
  DigestBytes out;
  return out.if_made(
      EVP_Digest(bytes.data(), bytes.size(), out.bytes.data(), &out.size, algorithm, nullptr) == 1);
}

}  // namespace

std::string md5(std::string_view bytes) { return digest_with(EVP_md5(), bytes); }

std::string sha256(std::string_view bytes) { return digest_with(EVP_sha256(), bytes); }

std::optional<std::string> decode_base64(std::string_view text) {
  const std::vector<unsigned char> encoded{text.begin(), text.end()};
  std::vector<unsigned char> bytes(text.size() + 3);
  const int size = EVP_DecodeBlock(bytes.data(), encoded.data(), static_cast<int>(encoded.size()));
  const auto padding = static_cast<int>(text.size() - (text.find_last_not_of('=') + 1));
  if (size < padding || padding > 2) return std::nullopt;
  return std::string{bytes.begin(), bytes.begin() + (size - padding)};
}

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
  DigestBytes out;
  return out.if_made(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                          reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
                          out.bytes.data(), &out.size) != nullptr);
}

}  // namespace tidemark
