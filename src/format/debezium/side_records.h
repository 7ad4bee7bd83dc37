#pragma once

#include <string>
#include <utility>
#include <vector>

#include "format/debezium/mapping.h"
#include "format/debezium/source_block.h"

namespace tidemark::debezium {

// The records that are not about a row: transactions, logical messages and heartbeats.
class SideRecords {
 public:
  explicit SideRecords(const RecordContext& context);

  void begin(const Event& event, RecordOutput& out);
  // Gives a record its place in its transaction, if those are being told.
  void count(Provenance& record);
  void commit(const Event& event, RecordOutput& out);

  void message(const Provenance& from, RecordOutput& out);
  void heartbeat(std::int64_t now_ms, RecordOutput& out);

 private:
  struct Topic {
    Topic(const RecordContext& context, const TextTemplate& form, connect::Schema key_schema,
          connect::Schema value_schema);

    std::string name;
    connect::Serializer key;
    connect::Serializer value;
  };

  [[nodiscard]] bool tells_of(const Transaction& transaction) const;
  void add_boundary(const Event& event, RecordOutput& out);
  // Every one of these topics has a key of one string.
  template <typename WriteFields>
  void add(Topic& topic, Record::Role role, std::string_view key, RecordOutput& out,
           WriteFields write_fields);

  const RecordOptions& options_;
  Dialect dialect_;
  Mapping content_;
  Topic transactions_;
  Topic messages_;
  Topic heartbeats_;

  std::int64_t records_ = 0;
  // In the order of first use.
  std::vector<std::pair<const TableName*, std::int64_t>> records_by_table_;
  Buffer key_;
  Buffer value_;
  Buffer scratch_;
};

}  // namespace tidemark::debezium
