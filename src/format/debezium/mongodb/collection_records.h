// The key and the envelope of Debezium's MongoDB connector, which are alike for all collections.
#pragma once

#include "format/debezium/row_writer.h"

namespace tidemark::debezium {

connect::Schema collection_envelope_schema(std::string name);

// The value of the key's one field, `id`.
void write_collection_key(connect::Writer& out, const TablePlan& plan, Row row, const Event& event);
// False for a row of which only the key is known.
bool has_document(const Table& table, Row row);
void write_document(connect::Writer& out, const Table& table, Row row);
void write_collection_envelope(connect::Fields& fields, const Change& change);

}  // namespace tidemark::debezium
