#pragma once

#include "format/debezium/table_plan.h"

namespace tidemark::debezium {

struct PartSchemas {
  connect::Schema key;
  connect::Schema value;
};

// Changes the plan's parts and their schemas alike. Throws StopError.
void apply_edits(const RecordContext& context, TablePlan& plan, PartSchemas& schemas);

}  // namespace tidemark::debezium
