#pragma once

#include <filesystem>
#include <string>

#include "os/descriptor.h"

namespace tidemark {

// A name for a Unix socket that fits an address's 108 bytes however deep its directory is. Valid
// while this object lives.
class SocketPath {
 public:
  explicit SocketPath(const std::filesystem::path& path);
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  Descriptor directory_;
  std::string text_;
};

// Listens on a Unix socket that only its owner may connect to. Replaces any socket that a dead
// process left. Throws FileError.
Descriptor listen_at(const std::filesystem::path& path);

// Throws FileError if this user may not find out.
bool is_listening(const std::filesystem::path& path);

}  // namespace tidemark
