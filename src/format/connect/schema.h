#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

// Kafka Connect's data model, which Debezium's formats are defined in, and its encodings.
namespace tidemark::connect {

class Writer;
struct Field;

enum class Kind : std::uint8_t {
  Boolean,
  Int16,
  Int32,
  Int64,
  Float,
  Double,
  String,
  Bytes,
  Array,
  Map,
  Struct,
};

// Writes one fixed value.
using Constant = std::function<void(Writer&)>;

struct Schema {
  Kind kind = Kind::String;
  std::string name;
  int version = 0;
  std::string doc;
  std::vector<std::pair<std::string, std::string>> parameters;
  bool optional = false;
  Constant default_value;
  // An array's items, or a map's keys and values.
  std::vector<Schema> parts;
  std::vector<Field> fields;
};

struct Field {
  Field(std::string field_name, Schema field_schema);

  std::string name;
  Schema schema;
  // ,"name":
  std::string json_label;
};

Schema plain(Kind kind);
Schema named(Kind kind, std::string name);
Schema nullable(Schema schema);
Schema nullable(Kind kind);
Schema array_of(Schema items);
Schema map_of(Schema keys, Schema values);
Schema struct_of(std::string name, int version, std::vector<Field> fields);

// The `schema` block of Connect's JSON converter.
std::string json_schema(const Schema& schema);
// As Confluent's converter would make it. Throws StopError for a name that Avro forbids.
std::string avro_schema(const Schema& schema);

}  // namespace tidemark::connect
