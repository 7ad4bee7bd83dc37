#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "format/debezium/mapping.h"
#include "format/record_encoder.h"

namespace tidemark::debezium {

// What is worked out once for each shape of a table.
struct TablePlan {
  struct Mapped {
    std::size_t column;
    Mapping mapping;
  };

  std::shared_ptr<const Table> table;
  const TableName* name = nullptr;
  std::string topic;
  std::vector<std::size_t> key_columns;
  std::vector<Mapped> key_fields;
  std::vector<Mapped> row_fields;
  // For each added field, its place in the source block or in the envelope.
  std::vector<std::size_t> added_members;
  // Columns that the catalog calls NOT NULL today, and an older change showed to be null.
  std::set<std::size_t> once_nullable;
  std::vector<std::size_t> required_columns;
  // Null for a table without one.
  std::unique_ptr<connect::Serializer> key;
  std::unique_ptr<connect::Serializer> value;
  // Only for Deletes::EncodedNull.
  std::unique_ptr<connect::Serializer> deleted_value;
};

// Throws StopError.
TablePlan plan_table(const RecordContext& context, const Table& table,
                     std::set<std::size_t> once_nullable = {});

// Refuses a table whose key in this format its changes would not carry, or would not be unique.
void require_usable_key(const Table& table);

connect::Serializer::Options serializer_options(const RecordContext& context, bool for_keys);

}  // namespace tidemark::debezium
