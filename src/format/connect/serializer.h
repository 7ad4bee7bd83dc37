#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "format/connect/avro_writer.h"
#include "format/connect/json_writer.h"
#include "format/record.h"

namespace tidemark::connect {

enum class Encoding : std::uint8_t { Json, JsonWithSchema, Avro, String };

class SchemaRegistry {
 public:
  // The id of an Avro schema under that subject.
  virtual std::uint32_t id_of(const std::string& subject, const std::string& schema) = 0;

 protected:
  ~SchemaRegistry() = default;
};

// Makes the keys, or the values, of one schema on one topic.
class Serializer {
 public:
  struct Options {
    Encoding encoding = Encoding::Json;
    bool null_as_default = false;
    SchemaRegistry* registry = nullptr;
  };

  // Refuses a schema that the encoding cannot hold. The registry is not asked until first use.
  Serializer(Schema schema, std::string subject, Options options);

  [[nodiscard]] const Schema& schema() const { return schema_; }
  // Switches the registry subject, for a schema that goes to many topics.
  void use_subject(std::string_view topic, std::string_view suffix);

  // `write` is given a Writer, and writes a datum that is present. The result points into `out`.
  template <typename Write>
  RecordPart serialize(Buffer& out, Buffer& scratch, Write write) {
    if (options_.encoding == Encoding::Avro && prefix_.empty()) register_schema();
    out.clear();
    out.append(prefix_);
    const Writer::Setup setup{out, scratch, options_.null_as_default};
    const auto with = [&](Writer&& writer) { write(writer.present(schema_)); };
    if (options_.encoding == Encoding::Avro) {
      with(AvroWriter{setup});
      return {out.view(), RecordPart::Content::Binary};
    }
    if (options_.encoding == Encoding::String) {
      with(StringWriter{setup});
      return {out.view(), RecordPart::Content::Text};
    }
    with(JsonWriter{setup});
    if (!prefix_.empty()) out.append('}');
    return {out.view()};
  }

  // A null that has a schema, which to the JSON converter is a value and no tombstone.
  RecordPart serialize_null(Buffer& out) const;

 private:
  void register_schema();

  Schema schema_;
  std::string subject_;
  Options options_;
  std::string prefix_;
  std::string avro_schema_;
  // The registry's schema ids, by subject.
  std::map<std::string, std::uint32_t> ids_;
};

}  // namespace tidemark::connect
