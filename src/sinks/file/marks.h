#pragma once

#include <filesystem>
#include <optional>

#include "core/position.h"
#include "os/file.h"
#include "sinks/file/segment_scan.h"

namespace tidemark {

// Where a segment's positions are kept when its lines do not hold them. A stored format: see
// docs/reference/sinks.md.
//
// Each append to the segment is announced here first, by the size that the segment will have and
// its position. So after a crash the last mark that the segment reaches describes it exactly, and
// anything beyond is an unfinished append. Nothing counts as durable until both files are synced.
class Marks {
 public:
  // Replaces any file of that name. Survives a power cut once it returns.
  static Marks create(const std::filesystem::path& path);
  explicit Marks(const std::filesystem::path& path);

  // Call once on opening. Forgets the marks beyond the segment's whole lines.
  SegmentScan recover(const File& segment);
  // What recover() would return. Changes nothing.
  static SegmentScan peek(const std::filesystem::path& path, const File& segment);

  [[nodiscard]] bool empty() const;
  void add(std::uint64_t segment_size, std::optional<Position> position);
  void sync();

 private:
  Marks(const std::filesystem::path& path, int flags);
  // Moves size_ past the marks that the segment reaches, and returns the last of them.
  SegmentScan read(const File& segment);

  File file_;
  std::uint64_t size_;
  std::uint64_t synced_;
};

}  // namespace tidemark
