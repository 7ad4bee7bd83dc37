#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/source_rows.h"
#include "format/record_options.h"

namespace tidemark {

// What an encoder knows of the pipeline and the sink.
struct RecordContext {
  struct Destination {
    std::shared_ptr<const Table> shape;
    // After any rename.
    TableName name;
  };

  RecordOptions options;
  std::string database;
  Dialect dialect = Dialect::Postgres;
  std::map<TableId, Destination> tables;
  // A UUID for this run.
  std::string run_id;
  connect::SchemaRegistry* registry = nullptr;

  // The value of {wanted} in a template. An unknown name, such as a column's, is returned as it is.
  [[nodiscard]] const std::string& value_of(const std::string& wanted, const TableName& name) const;
  [[nodiscard]] std::string topic_before_reroutes(const TextTemplate& form,
                                                  const TableName& name) const;
  [[nodiscard]] std::string rerouted(std::string topic) const;
  [[nodiscard]] std::string topic(const TextTemplate& form, const TableName& name = {}) const {
    return rerouted(topic_before_reroutes(form, name));
  }
  [[nodiscard]] std::string topic_of(const Table& table) const {
    return topic(options.topic, tables.at(table.id).name);
  }
};

inline constexpr std::size_t kLongestTopic = 249;

// As Debezium does it: each UTF-16 unit that Kafka forbids becomes an underscore.
std::string legal_topic(std::string_view text);

// Turns events into records. It follows transactions, so it must see the sink's events in order.
class RecordEncoder {
 public:
  RecordEncoder() = default;
  RecordEncoder(const RecordEncoder&) = delete;
  RecordEncoder& operator=(const RecordEncoder&) = delete;
  virtual ~RecordEncoder() = default;

  // Unless `route` is empty, it takes the place of the topic of the event's table.
  virtual void encode(const Event& event, std::string_view route, SourceRows& source,
                      RecordOutput& out) = 0;
  virtual void heartbeat(RecordOutput& /*out*/) {}
};

// Refuses tables that the format cannot hold, and two that would share a name. The context must
// outlive the encoder.
std::unique_ptr<RecordEncoder> make_record_encoder(const RecordContext& context);

}  // namespace tidemark
