#pragma once

#include <map>
#include <optional>
#include <string>

#include "sinks/kafka/client.h"

namespace tidemark::kafka {

struct Topic {
  std::string name;
  TopicHandle handle;
  // These two are unknown without the right to describe the topic's settings.
  bool compacted = false;
  std::optional<std::size_t> max_message_bytes;
};

// Finds topics on first use, and creates those that are missing.
class Topics {
 public:
  explicit Topics(Client& client) : client_{client} {}

  std::string cluster_id();
  // Null unless it has been prepared.
  const Topic* find(std::string_view name);
  // `settings` count only if the topic is missing.
  const Topic& prepare(const std::string& name, const TopicSettings& settings);
  // Asks the cluster. Nothing if the topic is missing, or not ready yet.
  std::optional<int> partitions(const Topic& topic);

 private:
  using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
  using Request = std::function<void(const rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;

  Event ask(rd_kafka_admin_op_t operation, const Request& request);
  void create(const std::string& name, const TopicSettings& settings);
  void describe(Topic& topic);

  Client& client_;
  std::map<std::string, Topic, std::less<>> topics_;
  const Topic* last_ = nullptr;
};

}  // namespace tidemark::kafka
