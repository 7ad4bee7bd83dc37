#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "sinks/kafka/admin.h"
#include "sinks/kafka/extents.h"

namespace tidemark::kafka {

inline constexpr std::string_view kPositionTopicPrefix = "__tidemark.";

// How far a record's time may be from the broker's.
struct TimeLimit {
  std::int64_t ms = INT64_MAX;
  std::string_view setting;
};

struct Topic {
  std::string name;
  TopicHandle handle;
  // The number of partitions when the topic was prepared.
  int partitions = 0;
  // Without the right to describe the topic's settings, these are what we would have asked for.
  bool compacted = false;
  std::optional<std::size_t> max_message_bytes;
  TimeLimit ahead;
  TimeLimit behind;
  Instant described;
  // Null for the topic of positions, which Extents does not follow.
  Extent* extent = nullptr;
};

// For a topic that this sink may not create.
StopError missing_topic(const std::string& name, const TopicSettings& settings);
RowRefused keyless_in_compacted(const std::string& row, const std::string& topic);

// Finds topics on first use, and creates those that are missing.
class Topics {
 public:
  Topics(Client& client, const Notes& notes);

  [[nodiscard]] const std::string& cluster_id() const { return cluster_id_; }
  [[nodiscard]] Extents& extents() { return extents_; }

  // Null unless prepare() has been called for that topic.
  const Topic* find(std::string_view name);
  // Of `settings`, only key_partitions counts unless the topic is missing.
  const Topic& prepare(const std::string& name, const TopicSettings& settings);
  // Reads the topic's limits again, unless they are fresh. A person may have raised them.
  void refresh(const Topic& topic);

  // Where the library would put the key if the topic had not gained partitions.
  [[nodiscard]] std::int32_t partition_for(const Topic& topic, std::string_view key) const;
  // Where the library is likely to put a key, though the topic may have grown.
  [[nodiscard]] std::int32_t likely_partition(const Topic& topic, std::string_view key) const;
  void acknowledged(const rd_kafka_message_t& message);

 private:
  using Partitioner = decltype(&rd_kafka_msg_partitioner_murmur2);

  void follow(Topic& topic, const TopicSettings& settings);

  Client& client_;
  Admin admin_{client_};
  std::string cluster_id_ = admin_.cluster_id();
  Extents extents_;
  Partitioner partitioner_ = rd_kafka_msg_partitioner_murmur2;
  // The user has chosen a partitioner that ignores keys.
  bool scatters_keys_ = false;
  std::map<std::string, Topic, std::less<>> topics_;
  std::unordered_map<const rd_kafka_topic_t*, Extent*> extents_by_handle_;
  const Topic* last_ = nullptr;
};

}  // namespace tidemark::kafka
