#pragma once

#include <memory>

#include "config/config.h"
#include "config/shape_plan.h"
#include "core/notes.h"
#include "sinks/table_copy.h"
#include "sources/source.h"

namespace tidemark {

// One table as one sink holds it, and the way there from the source's rows.
struct SinkCopy {
  // Null if the sink cannot be read back.
  std::unique_ptr<TableCopy> rows;
  ShapePlan shape;
  // An id that is a key is also the source's: no other has been chosen, and it is not masked.
  bool has_source_keys = false;
};

// The sink must get that table. Its notes are only read.
SinkCopy open_copy(const Config& config, const Survey& survey, const SinkConfig& sink,
                   TableId table, Notes notes, const std::stop_token& stop);

// An id is in the order of the table's columns. The source looks a document up in another.
std::string key_in_lookup_order(const SurveyedTable& table, std::string_view id);

}  // namespace tidemark
