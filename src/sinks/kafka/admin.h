#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sinks/kafka/client.h"

namespace tidemark::kafka {

struct TopicDescription {
  // Empty with librdkafka before 2.3, or Kafka before 2.8.
  std::string id;
  int partitions = 0;
  // The principal is known to lack Write, which librdkafka before 2.3 cannot ask.
  bool is_read_only = false;
};
using TopicDescriptions = std::map<std::string, TopicDescription>;

// The next offset of each partition. Negative where the leader did not say.
using Ends = std::vector<std::int64_t>;

struct ResourceConfig {
  Properties values;
  // Those that were set on the topic itself.
  Properties overrides;

  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] std::optional<std::int64_t> number(const std::string& name) const;
  [[nodiscard]] bool compacts() const;
};

// Requests about the cluster and its topics. Each throws NoAnswer if `patience` runs out.
class Admin {
 public:
  // In a trial the broker judges the request, permissions included, and changes nothing.
  enum class Mode : std::uint8_t { Real, Trial };

  explicit Admin(Client& client, Duration patience = Client::kPatience)
      : client_{client}, patience_{patience} {}

  std::string cluster_id();
  // Nothing if the topic is missing. The library's producer learns the answer too.
  std::optional<int> partitions(const TopicHandle& topic);
  // Of the topic's first partition. Zero if the topic is missing.
  int replicas(const std::string& name);
  // Topics that do not exist are left out of the result.
  TopicDescriptions describe(const std::set<std::string>& names);
  std::map<std::string, Ends> ends(const TopicDescriptions& topics);

  // Nothing without the right to DescribeConfigs.
  std::optional<ResourceConfig> topic_config(const std::string& name);
  // Nothing without that right either. `topic` may be any that we can describe, even a missing one.
  std::optional<ResourceConfig> broker_config(const TopicHandle& topic);

  void create(const std::string& name, const TopicSettings& settings, Mode mode);
  // Replaces all of the topic's overrides. False if the broker will not.
  bool configure(const std::string& name, const Properties& overrides, Mode mode);

 private:
  using Reply = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
  using Metadata = Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy>;
  using Request = std::function<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;

  Reply ask(rd_kafka_admin_op_t operation, Mode mode, const Request& request);
  Metadata metadata(const TopicHandle& topic);
  std::optional<ResourceConfig> config(rd_kafka_ResourceType_t type, const std::string& name);

  Client& client_;
  Duration patience_;
};

}  // namespace tidemark::kafka
