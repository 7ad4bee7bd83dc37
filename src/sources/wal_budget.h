#pragma once

#include <cstdint>
#include <optional>

#include "sources/source.h"

namespace tidemark {

// How much of the source's disk this pipeline may take up. Nothing if there is no limit.
std::optional<std::uint64_t> wal_budget_of(const SourceConfig& source, const SourceHealth& health);

}  // namespace tidemark
