#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "format/debezium/mapping.h"
#include "format/record_encoder.h"

namespace tidemark {

// The record of an outbox event. It is the same in every format, unless Debezium's options say that
// key or payload is to go through the sink's encoding.
class OutboxRecords {
 public:
  explicit OutboxRecords(const RecordContext& context) : context_{context} {}

  void encode(const Event& event, std::span<const RecordHeader> first_headers, RecordOutput& out);

 private:
  struct Encoded {
    std::shared_ptr<const Table> table;
    debezium::Mapping mapping;
    connect::Serializer serializer;
  };

  RecordPart encoded(const Event& event, std::size_t column, const std::string& topic, Buffer& out);
  std::optional<std::string_view> header(const Event& event, std::size_t column);
  std::optional<std::string_view> json_header(const Event& event, std::size_t column);

  const RecordContext& context_;
  // By subject.
  std::map<std::string, Encoded> encoded_;
  std::vector<RecordHeader> headers_;
  std::vector<Buffer> header_values_;
  Buffer key_;
  Buffer value_;
  Buffer scratch_;
};

}  // namespace tidemark
