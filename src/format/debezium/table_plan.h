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

  // A key or a value as it is sent, after any edits.
  struct Part {
    // The columns that are written. For an envelope, those of `before` and `after`.
    std::vector<Mapped> columns;
    // The fields that follow all others.
    std::vector<std::optional<std::string>> inserted;
    // An extract edit has reduced the part to its one column, or to the envelope's `after`.
    bool is_extracted = false;
    // Null for the key of a table without one.
    std::unique_ptr<connect::Serializer> serializer;
  };

  struct Header {
    // The schema of a struct that has the header as its one field.
    connect::Schema schema;
    std::size_t member;
    // Null if headers are text.
    std::unique_ptr<connect::Serializer> serializer;
  };

  std::shared_ptr<const Table> table;
  const TableName* name = nullptr;
  std::string topic;
  std::vector<std::size_t> key_columns;
  // Before any edits, as the headers of a key change have it.
  std::vector<Mapped> key_fields;
  connect::Schema key_schema;
  // Null if headers are text.
  std::unique_ptr<connect::Serializer> key_header;
  // For each added field, its place in the source block or in the envelope.
  std::vector<std::size_t> added_members;
  std::vector<Header> added_headers;
  // Columns that the catalog calls NOT NULL today, and an older change showed to be null.
  std::set<std::size_t> once_nullable;
  std::vector<std::size_t> required_columns;
  Part key;
  Part value;
  // Only for Deletes::EncodedNull.
  std::unique_ptr<connect::Serializer> deleted_value;
};

// Throws StopError.
TablePlan plan_table(const RecordContext& context, const Table& table,
                     std::set<std::size_t> once_nullable = {});

// Refuses a table whose key in this format its changes would not carry, or would not be unique.
void require_usable_key(const Table& table);

connect::Serializer::Options serializer_options(const RecordContext& context, bool for_keys);
// Null if headers are text.
std::unique_ptr<connect::Serializer> header_serializer(const Options& options,
                                                       connect::Schema schema);

}  // namespace tidemark::debezium
