#pragma once

#include <cstdint>
#include <optional>

#include "core/position.h"
#include "os/file.h"

namespace tidemark {

struct SegmentScan {
  // The length of the whole lines at the start of the file.
  std::uint64_t intact_size = 0;
  // The last streamed event among them. A loaded row's LSN is no place in the stream.
  std::optional<Position> position;
};

// A crash leaves a line without its end, and a power cut can also leave zeros where data was not
// yet synced. Any other damage is not ours to repair, and is a StopError.
SegmentScan scan_segment(const File& segment);
// The length of the whole lines of a segment in any format, whose lines are not parsed.
std::uint64_t whole_lines_size(const File& segment);

bool is_between_lines(const File& segment, std::uint64_t offset);

}  // namespace tidemark
