#pragma once

#include <memory>

#include "core/batch.h"
#include "core/cursor.h"

namespace tidemark {

// All of the stream between two cursors.
struct JournalEntry {
  Cursor from;
  Cursor through;
  // When capture read it, by our clock.
  Timestamp captured;
  // Empty for a stretch of log that held nothing for the pipeline.
  std::shared_ptr<const Batch> batch;
};

}  // namespace tidemark
