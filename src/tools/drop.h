#pragma once

#include <stop_token>

#include "config/config.h"

namespace tidemark {

struct DropOptions {
  bool dry_run = false;
  // Go ahead although the state was written for another server or slot.
  bool force = false;
};

// Removes the pipeline's slot, its publication if it made it, and its state. Sinks release what
// they reserved for it, and keep their data. The notes that a sink saves in Sink::drop() stay too.
void drop_pipeline(const Config& config, DropOptions options, const std::stop_token& stop);

}  // namespace tidemark
