// What both the API and `check` need to know of where a pipeline listens.
#pragma once

#include <filesystem>

#include "config/config.h"
#include "net/http_server.h"
#include "os/file.h"

namespace tidemark {

inline std::filesystem::path socket_in(const std::filesystem::path& state_dir) {
  return state_dir / "control.sock";
}

inline net::ServerCertificate read_certificate(const ApiConfig& config) {
  const auto read = [](const std::string& path) {
    std::string pem = path.empty() ? "" : read_file(path).value_or("");
    if (!path.empty() && pem.empty())
      throw UsageError{path + " is missing or empty", "correct cert_file and key_file under [api]"};
    return pem;
  };
  return {read(config.cert_file), read(config.key_file)};
}

}  // namespace tidemark
