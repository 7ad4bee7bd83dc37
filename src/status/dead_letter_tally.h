#pragma once

#include <filesystem>
#include <string>

#include "config/config.h"
#include "engine/monitor/status.h"

namespace tidemark {

// Follows a sink's dead letter file, which is the record of what was set aside: the count outlasts
// the process, and ends when a person moves the file away.
class DeadLetterTally {
 public:
  explicit DeadLetterTally(std::filesystem::path path) : path_{std::move(path)} {}

  // Reads only the lines that are new. Throws FileError.
  const DeadLetterFigures& refresh();

 private:
  void count(std::string_view line);

  std::filesystem::path path_;
  // The file's first bytes hold a time, and so tell it from its successor.
  std::string head_;
  // A redrive replaces the file with one that may begin alike.
  std::uint64_t inode_ = 0;
  std::uint64_t counted_bytes_ = 0;
  DeadLetterFigures figures_;
};

}  // namespace tidemark
