#pragma once

#include <memory>

#include "config/config.h"
#include "transform/shaper.h"
#include "sources/postgres/catalog/source_schema.h"
#include "sinks/table_copy.h"

namespace tidemark {

// One table as one sink holds it, and the way there from the source's rows.
struct SinkCopy {
  // Null if the sink cannot be read back.
  std::unique_ptr<TableCopy> rows;
  ShapePlan shape;
  // An id that is a key is also the source's: no other has been chosen, and it is not masked.
  bool has_source_keys = false;
};

// The sink must get that table.
SinkCopy open_copy(const Config& config, const SourceSchema& schema, const SinkConfig& sink,
                   TableId table, const std::stop_token& stop);

}  // namespace tidemark
