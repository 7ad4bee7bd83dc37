// For sinks that hold one whole row under each key.
#pragma once

#include <string>
#include <string_view>

#include "core/event.h"
#include "core/source_rows.h"

namespace tidemark {

// Throws StopError. `holder` is what would hold the rows, such as "an index".
void require_unique_key(const Table& table, std::string_view holder);
// Throws RowRefused: old WAL may be from before the table had its key.
void require_key_in(const Event& event, Row row);

// Writes %XX for each percent sign and each of `reserved`, so that different keys stay different.
void append_key_part(std::string& out, std::string_view text, std::string_view reserved);

// Turns a change into at most one remove(Row) and then at most one put(Row) of a whole row.
template <typename Remove, typename Put>
void apply_by_key(const Event& event, SourceRows& source, Remove remove, Put put) {
  require_key_in(event, event.keyed_row());
  if (event.op == Op::Delete || event.changes(event.table->key)) remove(event.old_row);
  if (event.op == Op::Delete) return;
  // If the row has gone from the source, a later event says where.
  if (const auto row = source.complete(event, event.unchanged_columns())) put(*row);
}

}  // namespace tidemark
