#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"
#include "format/connect/json_writer.h"
#include "format/json_text.h"

namespace tidemark::connect {
namespace {

// Avro spells a default in JSON, with one character for each byte.
class AvroDefaultWriter final : public JsonWriter {
 public:
  using JsonWriter::JsonWriter;

  // Apicurio Registry 2 takes the quotes off "{}", unless it is spelled another way.
  void string(std::string_view text) override {
    if (text == "{}") {
      out().append(R"("\u007B}")");
    } else {
      JsonWriter::string(text);
    }
  }

  void bytes(std::string_view bytes) override {
    out().append('"');
    for (const char c : bytes)
      out().append(fmt::format("\\u{:04X}", static_cast<unsigned char>(c)));
    out().append('"');
  }
};

std::string avro_default(const Schema& schema) {
  Buffer out;
  Buffer scratch;
  AvroDefaultWriter writer{{out, scratch}};
  schema.default_value(writer);
  return std::string{out.view()};
}

std::string require_avro_name(const std::string& name, bool dotted) {
  const auto is_valid = [](std::string_view part) {
    return !is_digit(part.front()) && std::ranges::all_of(ascii_lower(part), [](char c) {
      return (c >= 'a' && c <= 'z') || is_digit(c) || c == '_';
    });
  };
  if (dotted ? std::ranges::all_of(split(name, '.'), is_valid) : is_valid(name)) return name;
  throw UsageError{
      fmt::format("Avro does not allow the name {}", json_string(name)),
      dotted ? R"(set schema_names = "avro" under the sink's [debezium], or rename the table)"
             : R"(set field_names = "avro" under the sink's [debezium])"};
}

std::string parameter(const Schema& schema, std::string_view name, std::string_view otherwise) {
  const auto found =
      std::ranges::find_if(schema.parameters, [&](auto& p) { return p.first == name; });
  return std::string{found == schema.parameters.end() ? otherwise : found->second};
}

// The registry tells schemas apart by these too, so they decide the id in a key's bytes.
std::string connect_properties(const Schema& schema) {
  static const std::map<std::string, std::string_view> logical_types{
      {"org.apache.kafka.connect.data.Decimal", "decimal"},
      {"org.apache.kafka.connect.data.Date", "date"},
      {"org.apache.kafka.connect.data.Time", "time-millis"},
      {"org.apache.kafka.connect.data.Timestamp", "timestamp-millis"}};
  const auto logical = logical_types.find(schema.name);

  std::string text;
  const auto add = [&](std::string_view name, const std::string& json) {
    text += fmt::format(R"(,"{}":{})", name, json);
  };
  if (logical != logical_types.end() && logical->second == "decimal") {
    add("scale", parameter(schema, "scale", "0"));
    add("precision", parameter(schema, "connect.decimal.precision", "64"));
  }
  if (!schema.doc.empty()) add("connect.doc", json_string(schema.doc));
  if (schema.version != 0) add("connect.version", std::to_string(schema.version));
  std::vector<std::string> parameters;
  parameters.reserve(schema.parameters.size());
  for (const auto& [name, value] : schema.parameters) {
    parameters.push_back(json_string(name) + ':' + json_string(value));
  }
  if (!parameters.empty()) add("connect.parameters", '{' + join(parameters, ",") + '}');
  if (schema.default_value) add("connect.default", avro_default(schema));
  if (!schema.name.empty()) add("connect.name", json_string(schema.name));
  if (schema.kind == Kind::Int16) add("connect.type", R"("int16")");
  if (logical != logical_types.end()) add("logicalType", json_string(logical->second));
  return text;
}

class AvroSchemaPrinter {
 public:
  std::string print(const Schema& schema, const std::string& space) {
    std::string type = required(schema, space);
    if (!schema.optional) return type;
    return schema.default_value ? fmt::format(R"([{},"null"])", type)
                                : fmt::format(R"(["null",{}])", type);
  }

 private:
  std::string required(const Schema& schema, const std::string& space) {
    constexpr std::array kPrimitives{"boolean", "int",    "int",    "long",
                                     "float",   "double", "string", "bytes"};
    const std::string properties = connect_properties(schema);
    if (schema.kind == Kind::Struct) return record(schema, space, properties);
    if (schema.kind == Kind::Array) {
      return fmt::format(R"({{"type":"array","items":{}{}}})", print(schema.parts[0], space),
                         properties);
    }
    if (schema.kind == Kind::Map && schema.parts[0].kind == Kind::String) {
      return fmt::format(R"({{"type":"map","values":{}{}}})", print(schema.parts[1], space),
                         properties);
    }
    if (schema.kind == Kind::Map) {
      const Schema entry = struct_of("io.confluent.connect.avro.MapEntry", 0,
                                     {{"key", schema.parts[0]}, {"value", schema.parts[1]}});
      return fmt::format(R"({{"type":"array","items":{}{}}})", record(entry, space, ""),
                         properties);
    }
    const std::string word = json_string(kPrimitives.at(static_cast<std::size_t>(schema.kind)));
    return properties.empty() ? word : fmt::format(R"({{"type":{}{}}})", word, properties);
  }

  std::string record(const Schema& schema, const std::string& outer_space,
                     const std::string& properties) {
    const auto dot = require_avro_name(schema.name, true).rfind('.');
    const std::string space = schema.name.substr(0, dot);
    const std::string name = schema.name.substr(dot + 1);
    if (!defined_.insert(schema.name).second) {
      return json_string(space == outer_space ? name : schema.name);
    }
    std::vector<std::string> fields;
    for (const Field& field : schema.fields) {
      std::string fallback = field.schema.optional ? R"(,"default":null)" : "";
      if (field.schema.default_value) fallback = R"(,"default":)" + avro_default(field.schema);
      fields.push_back(fmt::format(R"({{"name":"{}","type":{}{}}})",
                                   require_avro_name(field.name, false), print(field.schema, space),
                                   fallback));
    }
    return fmt::format(R"({{"type":"record","name":"{}"{},"fields":[{}]{}}})", name,
                       space == outer_space ? "" : fmt::format(R"(,"namespace":"{}")", space),
                       join(fields, ","), properties);
  }

  std::set<std::string> defined_;
};

}  // namespace

std::string avro_schema(const Schema& schema) { return AvroSchemaPrinter{}.print(schema, ""); }

}  // namespace tidemark::connect
