#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/event.h"
#include "os/file.h"

namespace tidemark {

// The rows that one sink has set aside. The file is a stored format: see docs/sinks.md.
class DeadLetters {
 public:
  DeadLetters(std::string sink, std::filesystem::path path)
      : sink_{std::move(sink)}, path_{std::move(path)} {}

  void add(const Event& event, std::string_view reason);
  // Makes them survive a power cut.
  void sync();

 private:
  const File& open(const std::filesystem::path& path);

  std::string sink_;
  std::filesystem::path path_;
  // Open only from an addition until the next sync, so that the user can move it away.
  std::optional<File> file_;
  std::uint64_t size_ = 0;
};

}  // namespace tidemark
