#pragma once

#include "sim/surroundings.h"
#include "sources/source.h"

namespace tidemark::sim {

// The simulated database as a source. It has all that a running pipeline needs, and no commands.
std::unique_ptr<Source> make_fake_source(const Surroundings& around);

}  // namespace tidemark::sim
