#pragma once

#include <cstdint>
#include <optional>

#include "config/config.h"
#include "sources/source.h"

namespace tidemark {

// The bytes of WAL that this pipeline may retain on the source. Empty if there is no limit.
std::optional<std::uint64_t> wal_budget_of(const SourceConfig& source, const SourceHealth& health);

}  // namespace tidemark
