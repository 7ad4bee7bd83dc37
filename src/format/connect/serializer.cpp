#include "format/connect/serializer.h"

#include <fmt/core.h>

namespace tidemark::connect {

Serializer::Serializer(Schema schema, std::string subject, Options options)
    : schema_{std::move(schema)}, subject_{std::move(subject)}, options_{options} {
  if (options.encoding == Encoding::JsonWithSchema) {
    prefix_ = fmt::format(R"({{"schema":{},"payload":)", json_schema(schema_));
  } else if (options.encoding == Encoding::Avro) {
    // Confluent's converter registers no union at the top: there, null is Kafka's own.
    schema_.optional = false;
    avro_schema_ = avro_schema(schema_);
  }
}

RecordPart Serializer::serialize_null(Buffer& out) const {
  if (options_.encoding == Encoding::Json) return {"null"};
  if (options_.encoding != Encoding::JsonWithSchema) return {};
  out.clear();
  out.append(prefix_);
  out.append("null}");
  return {out.view()};
}

void Serializer::use_subject(std::string_view topic, std::string_view suffix) {
  if (options_.encoding != Encoding::Avro) return;
  subject_.assign(topic).append(suffix);
  prefix_.clear();
}

void Serializer::register_schema() {
  if (!ids_.contains(subject_))
    ids_.emplace(subject_, options_.registry->id_of(subject_, avro_schema_));
  const std::uint32_t id = ids_.at(subject_);
  prefix_.assign(1, '\0');
  for (const unsigned shift : {24U, 16U, 8U, 0U}) prefix_ += static_cast<char>(id >> shift);
}

}  // namespace tidemark::connect
