#pragma once

#include "sim/findings.h"
#include "sim/scenario.h"

namespace tidemark::sim {

// Runs the engine through one seed's faults, then with one sink stuck for good, and then in peace
// until every sink equals the source. Gives the first promise that was broken.
std::optional<std::string> simulate(std::uint64_t seed, Plant plant, Tally& tally);

}  // namespace tidemark::sim
