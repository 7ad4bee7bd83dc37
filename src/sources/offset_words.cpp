#include "sources/offset_words.h"

#include <fmt/core.h>

#include <cstdint>

#include "sources/mongodb/values/bson.h"

namespace tidemark {

std::string offset_in_words(const SourceKind& kind, Lsn boundary) {
  if (kind.has_byte_offsets) return boundary.text();
  if (kind.has_gtids) return fmt::format("{} GTIDs", boundary.offset() - 1);
  const auto time = mongodb::ClusterTime::before(boundary);
  return fmt::format("Timestamp({}, {})", time.seconds(), static_cast<std::uint32_t>(time.bits));
}

}  // namespace tidemark
