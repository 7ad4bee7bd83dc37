#pragma once

#include <cstdint>
#include <string_view>

#include "format/connect/writer.h"
#include "format/record_encoder.h"

namespace tidemark::debezium {

// What the source block, the transaction block and the clocks say of one record.
struct Provenance {
  const RecordContext* context = nullptr;
  const Event* event = nullptr;
  // Null for a message.
  const TableName* table = nullptr;
  // Empty when streaming.
  std::string_view snapshot;
  std::int64_t now_ns = 0;
  // Zero unless the record has a transaction block.
  std::int64_t total_order = 0;
  std::int64_t collection_order = 0;
};

std::string_view connector_name(Dialect dialect);
const connect::Schema& source_schema(Dialect dialect);
const connect::Schema& transaction_block_schema();

// Each writes the next of `fields`.
void write_source(connect::Fields& fields, const Provenance& from);
void write_source_member(connect::Fields& fields, std::size_t member, const Provenance& from);
void write_transaction_block(connect::Fields& fields, const Provenance& from);

// A GTID, a MongoDB session with its number, or else one that differs from record to record of one
// transaction; only the part before the colon joins them.
std::string transaction_id(const Event& event);

}  // namespace tidemark::debezium
