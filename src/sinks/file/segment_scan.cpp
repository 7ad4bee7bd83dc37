#include "sinks/file/segment_scan.h"

#include <fmt/core.h>

#include <string>

#include "core/units.h"
#include "format/json_events.h"

namespace tidemark {
namespace {

// An event's position is in its first and last few bytes, so a long line's middle can go.
void append_keeping_ends(std::string& line, std::string_view more) {
  constexpr std::size_t kEnd = 256;
  line += more;
  if (line.size() > 2 * kEnd) line.erase(kEnd, line.size() - (2 * kEnd));
}

// Gives each block with its offset, up to the first zero, which only a power cut leaves.
template <typename OnBlock>
void for_each_block(const File& segment, OnBlock on_block) {
  std::string block(256 * kKiB, '\0');
  for (std::uint64_t offset = 0;; offset += block.size()) {
    std::string_view text{block.data(), segment.read_at(offset, block)};
    text = text.substr(0, text.find('\0'));
    on_block(offset, text);
    if (text.size() < block.size()) return;
  }
}

}  // namespace

std::uint64_t whole_lines_size(const File& segment) {
  std::uint64_t size = 0;
  for_each_block(segment, [&](std::uint64_t offset, std::string_view text) {
    if (const auto end = text.rfind('\n'); end != std::string_view::npos) size = offset + end + 1;
  });
  return size;
}

bool is_between_lines(const File& segment, std::uint64_t offset) {
  char before = '\0';
  return offset == 0 || (segment.read_at(offset - 1, {&before, 1}) == 1 && before == '\n');
}

SegmentScan scan_segment(const File& segment) {
  SegmentScan scan;
  std::string line;
  std::uint64_t line_number = 1;
  for_each_block(segment, [&](std::uint64_t offset, std::string_view text) {
    std::size_t start = 0;
    for (auto end = text.find('\n'); end != std::string_view::npos; end = text.find('\n', start)) {
      append_keeping_ends(line, text.substr(start, end - start));
      const EncodedPosition event = position_of_json_event(line);
      if (!event.well_formed) {
        throw StopError{fmt::format("line {} of {} is not an event that Tidemark wrote",
                                    line_number, segment.path().string()),
                        "remove that line, or move the whole directory away to have the tables "
                        "loaded into a new log"};
      }
      if (event.position) scan.position = event.position;
      start = end + 1;
      scan.intact_size = offset + start;
      line.clear();
      ++line_number;
    }
    append_keeping_ends(line, text.substr(start));
  });
  return scan;
}

}  // namespace tidemark
