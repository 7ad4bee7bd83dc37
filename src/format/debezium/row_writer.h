#pragma once

#include "format/debezium/source_block.h"
#include "format/debezium/table_plan.h"

namespace tidemark::debezium {

// One record's worth of a change: a key change is a delete and then a create.
struct Change {
  // As the envelope spells it.
  std::string_view op;
  Row before;
  Row after;
  Provenance from;
};

// These throw StopError for a value that does not fit, naming its table, column and key.
void write_key(connect::Writer& out, const TablePlan& plan, Row row, const Provenance& from);
void write_envelope(connect::Writer& out, const TablePlan& plan, const Change& change);
void write_unwrapped(connect::Writer& out, const TablePlan& plan, const Change& change);

}  // namespace tidemark::debezium
