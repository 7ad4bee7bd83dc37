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

// These throw StopError for a value that does not fit, naming its table, column and key. What they
// give points into `out`.
RecordPart make_key(TablePlan& plan, Row row, const Provenance& from, Buffer& out, Buffer& scratch);
RecordPart make_value(TablePlan& plan, const Change& change, Buffer& out, Buffer& scratch);
// The table's own key, as a header.
void write_key_header(const TablePlan& plan, Row row, const Provenance& from, Buffer& out,
                      Buffer& scratch);
// The value of the header at `index` in add_headers. Nothing for a null.
std::optional<std::string_view> make_added_header(const TablePlan& plan, std::size_t index,
                                                  const Change& change, Buffer& out,
                                                  Buffer& scratch);

}  // namespace tidemark::debezium
