#pragma once

#include "config/config.h"
#include "sinks/sink.h"
#include "sources/source.h"
#include "state/state.h"

namespace tidemark {

// Throws what one sink would as its planned record starts: when a load empties a table there, or a
// required backfill sweeps one. Changes nothing.
void check_removals(const Config& config, const Survey& survey, const SinkConfig& sink,
                    const SinkRecord& planned, const SinkContext& context);

}  // namespace tidemark
