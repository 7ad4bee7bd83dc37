#include "sinks/records/record_json.h"

#include "core/text.h"
#include "format/json_text.h"
#include "format/json_values.h"

namespace tidemark {
namespace {

void write_quoted_base64(Buffer& out, std::string_view bytes) {
  out.append('"');
  write_base64(out, bytes);
  out.append('"');
}

void write_record_part(std::string_view name, const RecordPart& part, Buffer& out) {
  using Content = RecordPart::Content;
  out.append(",\"");
  out.append(name);
  out.append(part.bytes && part.content == Content::Binary ? "_base64\":" : "\":");
  if (!part.bytes) {
    out.append("null");
  } else if (part.content == Content::Json) {
    json_value_writer(TypeKind::Json)(out, *part.bytes, Type{});
  } else if (part.content == Content::Text) {
    write_json_string(out, *part.bytes);
  } else {
    write_quoted_base64(out, *part.bytes);
  }
}

void write_record_headers(std::span<const RecordHeader> headers, Buffer& out) {
  out.append(R"(,"headers":{)");
  for (const RecordHeader& header : headers) {
    if (&header != headers.data()) out.append(',');
    write_json_string(out, header.name);
    out.append(':');
    if (!header.value) {
      out.append("null");
    } else if (as_utf8(*header.value) == *header.value) {
      write_json_string(out, *header.value);
    } else {
      out.append(R"({"base64":)");
      write_quoted_base64(out, *header.value);
      out.append('}');
    }
  }
  out.append('}');
}

// A row does not say which table it is of, nor a tombstone which row.
bool values_say_all(const RecordOptions& options) {
  using connect::Encoding;
  return options.format != RecordOptions::Format::Unwrapped &&
         (options.value_encoding == Encoding::Json ||
          options.value_encoding == Encoding::JsonWithSchema);
}

}  // namespace

RecordJson::RecordJson(const Setting& section, RecordOptions& options)
    : values_only_{values_say_all(options)} {
  if (const Setting* const contents = section.find("contents")) {
    values_only_ = contents->one_of({"values", "records"}) == 0;
    if (values_only_ && !values_say_all(options)) {
      contents->reject("would lose what this format or encoding says", R"(write "records")");
    }
  }
  if (values_only_) options.tombstones = options.shows_keys = false;
}

void RecordJson::write(const Record& record, Buffer& out) const {
  if (values_only_ && record.role != Record::Role::Outbox) {
    out.append(record.value.bytes.value_or("null"));
    return;
  }
  out.append(R"({"topic":)");
  write_json_string(out, record.topic);
  write_record_part("key", record.key, out);
  write_record_part("value", record.value, out);
  write_record_headers(record.headers, out);
  if (record.time_ms) {
    out.append(R"(,"time_ms":)");
    out.append_number(*record.time_ms);
  }
  out.append('}');
}

}  // namespace tidemark
