#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "core/position.h"

namespace tidemark {

// What a log's segments cannot say for themselves. A stored format: see docs/reference/sinks.md.
struct Manifest {
  std::string pipeline;
  // Made with the directory, so a log that was deleted and begun again can be told from the old.
  std::string log_id;
  std::optional<Epoch> epoch;
  // The segment being written. All before it are synced and whole.
  std::uint64_t segment = 1;
  // The last streamed event of this epoch in the segments before that one.
  std::optional<Position> position_before;
  // The size of the segment before that one, if known.
  std::optional<std::uint64_t> size_before;
};

// Nothing only if the directory has no manifest file. A damaged one throws.
std::optional<Manifest> read_manifest(const std::filesystem::path& directory);
void write_manifest(const std::filesystem::path& directory, const Manifest& manifest);

}  // namespace tidemark
