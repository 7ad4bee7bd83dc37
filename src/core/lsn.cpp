#include "core/lsn.h"

#include <fmt/core.h>

#include "core/numbers.h"

namespace tidemark {

std::optional<Lsn> Lsn::parse(std::string_view text) {
  const auto slash = text.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const auto high = parse_integer<std::uint32_t>(text.substr(0, slash), 16);
  const auto low = parse_integer<std::uint32_t>(text.substr(slash + 1), 16);
  if (!high || !low) return std::nullopt;
  return Lsn{std::uint64_t{*high} << 32U | *low};
}

std::string Lsn::text() const {
  return fmt::format("{:X}/{:X}", offset_ >> 32U, offset_ & 0xFFFFFFFFU);
}

}  // namespace tidemark
