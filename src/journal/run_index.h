// The run's segments and their figures: all that the writer shares with readers.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "journal/segment_file.h"

namespace tidemark::journal {

struct RunIndex {
  struct Damage {
    std::uint64_t segment = 0;
    Extent sound;
  };

  RunIndex(FileSystem& disk, std::filesystem::path path)
      : files{disk}, directory{std::move(path)} {}

  FileSystem& files;
  const std::filesystem::path directory;

  // Never held during I/O. Only the writer changes `segments` and `size`, so it reads them freely.
  std::mutex mutex;
  // Oldest first. Each holds an entry. A segment leaves before its file does.
  std::deque<Segment> segments;
  std::uint64_t size = 0;
  // In the order in which readers met them, and at most one for each segment.
  std::vector<Damage> damage;
};

}  // namespace tidemark::journal
