#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "config/config.h"
#include "core/event.h"
#include "os/file.h"

namespace tidemark {

// The rows that one sink has set aside. The file is a stored format: see docs/reference/sinks.md.
class DeadLetters {
 public:
  // `sink` must outlive this object.
  explicit DeadLetters(const SinkConfig& sink) : sink_{sink} {}

  // Appends the event as a dead letter. False if the file has it already.
  bool add(const Event& event, std::string_view reason);
  // Makes the added letters survive a power cut.
  void sync();

 private:
  const File& open(const std::filesystem::path& path);

  const SinkConfig& sink_;
  // Open only from an addition until the next sync, so that the user can move it away.
  std::optional<File> file_;
  std::uint64_t size_ = 0;
};

}  // namespace tidemark
