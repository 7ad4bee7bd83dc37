#include "sources/wal_budget.h"

#include "core/units.h"

namespace tidemark {

// The server gives a slot up for good at its own limit, so ours is well below that.
std::optional<std::uint64_t> wal_budget_of(const SourceConfig& source, const SourceHealth& health) {
  constexpr std::uint64_t kDefaultWalBudget = 10 * kGiB;
  const std::optional<std::uint64_t> ours = source.wal_budget;
  std::optional<std::uint64_t> servers = health.retention_limit;
  if (source.on_wal_budget == OnWalBudget::Journal)
    servers = servers ? *servers / 5 * 4 : ours.value_or(kDefaultWalBudget);
  return !ours || (servers && *servers < *ours) ? servers : ours;
}

}  // namespace tidemark
