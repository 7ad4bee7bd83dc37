#include "pgwire/wire_reader.h"

#include <fmt/core.h>

#include "core/text.h"

namespace tidemark::postgres {

ProtocolError::ProtocolError(std::string_view problem)
    : StopError{fmt::format("malformed data from the server: {}", problem),
                "nothing from it was confirmed; check for a proxy between Tidemark and "
                "PostgreSQL, then start again"} {}

Timestamp WireReader::timestamp() {
  // PostgreSQL's own range, less what would overflow when counted from 1970.
  constexpr std::int64_t kLimit = std::int64_t{1} << 62U;
  const auto microseconds = integer<std::int64_t>();
  if (microseconds < -kLimit || microseconds > kLimit) fail("has an impossible time");
  return kPostgresEpoch + std::chrono::microseconds{microseconds};
}

std::string_view WireReader::string() {
  const std::string_view text = bytes(rest_.find('\0'));
  bytes(1);
  return text;
}

void WireReader::fail(std::string_view problem) const {
  throw ProtocolError{fmt::format("a message of type '{}' and {} bytes {} at byte {}",
                                  percent_encode(message_.substr(0, 1)), message_.size(), problem,
                                  message_.size() - rest_.size())};
}

}  // namespace tidemark::postgres
