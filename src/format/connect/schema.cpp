#include "format/connect/schema.h"

#include <array>

#include "format/connect/json_writer.h"
#include "format/json_text.h"

namespace tidemark::connect {
namespace {

void write_text_member(Buffer& out, std::string_view label, std::string_view text) {
  if (text.empty()) return;
  out.append(label);
  write_jackson_string(out, text, true);
}

void write_schema_node(Buffer& out, const Schema& schema, const Field* field = nullptr) {
  constexpr std::array kWords{"boolean", "int16", "int32", "int64", "float", "double",
                              "string",  "bytes", "array", "map",   "struct"};
  write_text_member(out, R"({"type":)", kWords.at(static_cast<std::size_t>(schema.kind)));
  if (schema.kind == Kind::Struct) {
    out.append(R"(,"fields":[)");
    for (const Field& member : schema.fields) {
      if (&member != &schema.fields.front()) out.append(',');
      write_schema_node(out, member.schema, &member);
    }
    out.append(']');
  } else if (schema.kind == Kind::Array) {
    out.append(R"(,"items":)");
    write_schema_node(out, schema.parts[0]);
  } else if (schema.kind == Kind::Map) {
    out.append(R"(,"keys":)");
    write_schema_node(out, schema.parts[0]);
    out.append(R"(,"values":)");
    write_schema_node(out, schema.parts[1]);
  }
  out.append(schema.optional ? R"(,"optional":true)" : R"(,"optional":false)");
  write_text_member(out, R"(,"name":)", schema.name);
  if (schema.version != 0) {
    out.append(R"(,"version":)");
    out.append_number(schema.version);
  }
  write_text_member(out, R"(,"doc":)", schema.doc);
  for (const auto& parameter : schema.parameters) {
    write_text_member(out, &parameter == &schema.parameters.front() ? R"(,"parameters":{)" : ",",
                      parameter.first);
    out.append(':');
    write_jackson_string(out, parameter.second, true);
  }
  if (!schema.parameters.empty()) out.append('}');
  if (schema.default_value) {
    out.append(R"(,"default":)");
    Buffer scratch;
    JsonWriter writer{{out, scratch}};
    schema.default_value(writer);
  }
  if (field != nullptr) write_text_member(out, R"(,"field":)", field->name);
  out.append('}');
}

}  // namespace

Field::Field(std::string field_name, Schema field_schema)
    : name{std::move(field_name)}, schema{std::move(field_schema)} {
  Buffer label;
  write_text_member(label, ",", name);
  label.append(':');
  json_label = label.view();
}

Schema plain(Kind kind) { return {.kind = kind}; }

Schema named(Kind kind, std::string name) {
  return {.kind = kind, .name = std::move(name), .version = 1};
}

Schema nullable(Schema schema) {
  schema.optional = true;
  return schema;
}

Schema nullable(Kind kind) { return nullable(plain(kind)); }

Schema array_of(Schema items) { return {.kind = Kind::Array, .parts = {std::move(items)}}; }

Schema map_of(Schema keys, Schema values) {
  return {.kind = Kind::Map, .parts = {std::move(keys), std::move(values)}};
}

Schema struct_of(std::string name, int version, std::vector<Field> fields) {
  return {.kind = Kind::Struct,
          .name = std::move(name),
          .version = version,
          .fields = std::move(fields)};
}

std::string json_schema(const Schema& schema) {
  Buffer out;
  write_schema_node(out, schema);
  return std::string{out.view()};
}

}  // namespace tidemark::connect
