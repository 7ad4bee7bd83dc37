#include "core/position.h"

#include <fmt/core.h>

#include "core/numbers.h"

namespace tidemark {

std::optional<Position> Position::parse(std::string_view text) {
  const auto colon = text.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto lsn = Lsn::parse(text.substr(0, colon));
  const auto step = parse_integer<std::uint64_t>(text.substr(colon + 1));
  if (!lsn || !step) return std::nullopt;
  return Position{*lsn, *step};
}

std::string Position::text() const { return fmt::format("{}:{}", commit_lsn.text(), step); }

}  // namespace tidemark
