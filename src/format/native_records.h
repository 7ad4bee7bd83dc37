#pragma once

#include <string>
#include <vector>

#include "format/json_events.h"
#include "format/outbox_records.h"
#include "format/record_encoder.h"

namespace tidemark {

// The formats `json` and `keys`.
class NativeRecords final : public RecordEncoder {
 public:
  explicit NativeRecords(const RecordContext& context);

  void encode(const Event& event, std::string_view route, SourceRows& source,
              RecordOutput& out) override;

 private:
  void encode_change(const Event& event, SourceRows& source, RecordOutput& out);
  void add_brief(Op op, const Table& table, Row row, RecordOutput& out);
  void add_tombstone(const Table& table, Row row, RecordOutput& out);
  Record keyed_record(const Table& table, Row row);
  RecordPart whole(const Event& event);

  const RecordOptions& options_;
  JsonEventEncoder events_;
  OutboxRecords outbox_;
  // By table id.
  std::vector<std::string> topics_;
  // The topic of the change that is being encoded.
  std::string_view topic_;
  std::string transaction_topic_;
  std::string message_topic_;
  Buffer key_;
  Buffer value_;
};

}  // namespace tidemark
