#pragma once

#include "sim/shared_fakes.h"
#include "sources/source.h"

namespace tidemark::sim {

// The simulated database as a source. It has all that a running pipeline needs, and no commands.
std::unique_ptr<Source> make_fake_source(const SharedFakes& fakes);

}  // namespace tidemark::sim
