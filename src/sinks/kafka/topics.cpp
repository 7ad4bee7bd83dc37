#include "sinks/kafka/topics.h"

#include <fmt/core.h>

#include "core/text.h"
#include "os/log.h"

namespace tidemark::kafka {
namespace {

// Kafka before 3.6 has one setting for both directions.
TimeLimit time_limit(const ResourceConfig& config, std::string_view setting) {
  TimeLimit limit;
  if (config.text("message.timestamp.type") == "LogAppendTime") return limit;
  for (const std::string_view name : {setting, {"message.timestamp.difference.max.ms"}}) {
    const auto ms = config.number(std::string{name});
    if (ms && *ms < limit.ms) limit = {*ms, name};
  }
  return limit;
}

void take_limits(const ResourceConfig& config, Topic& topic) {
  topic.max_message_bytes = config.number("max.message.bytes");
  topic.ahead = time_limit(config, "message.timestamp.after.max.ms");
  topic.behind = time_limit(config, "message.timestamp.before.max.ms");
}

// Only the user can know that consumers have read a key's earlier records, so that it may move.
void choose_key_partitions(const Topic& topic, const TopicSettings& settings, Extent& extent) {
  const int partitions = static_cast<int>(extent.ends.size());
  if (const auto agreed = settings.key_partitions.find(topic.name);
      !topic.compacted && agreed != settings.key_partitions.end() &&
      agreed->second > extent.key_partitions && agreed->second <= partitions) {
    extent.key_partitions = agreed->second;
    log::info("the keys of topic {} are now spread over {} partitions", topic.name, agreed->second);
  }
  if (partitions <= extent.key_partitions) return;
  const std::string remedy =
      topic.compacted
          ? "delete the topic and create it with that many"
          : fmt::format(
                "stop Tidemark, let consumers read the topic to its end, set \"{}\" = {} in the "
                "sink's topics.key_partitions, and start Tidemark again",
                topic.name, partitions);
  log::warn_once(fmt::format(
      "{}topic {} has grown to {} partitions; keys stay in the first {}, where their "
      "earlier records are. To use all, {}",
      topic.compacted ? "compacted " : "", topic.name, partitions, extent.key_partitions, remedy));
}

}  // namespace

StopError missing_topic(const std::string& name, const TopicSettings& settings) {
  std::vector<std::string> config;
  for (const auto& [key, value] : settings.whole_config())
    config.push_back(fmt::format("{}={}", key, value));
  return {fmt::format("topic {} does not exist, and topics.create is false", name),
          fmt::format("create topic {}{}{}", name, config.empty() ? "" : " with ", join(config))};
}

RowRefused keyless_in_compacted(const std::string& row, const std::string& topic) {
  return {fmt::format("{} has no key, and topic {} is compacted", row, topic),
          fmt::format("choose a key in the sink's shape, or set cleanup.policy=delete on topic {}",
                      topic)};
}

Topics::Topics(Client& client, const Notes& notes) : client_{client}, extents_{notes, cluster_id_} {
  const std::string partitioner = client_.property("partitioner");
  if (partitioner.starts_with("consistent")) partitioner_ = rd_kafka_msg_partitioner_consistent;
  if (partitioner.starts_with("fnv1a")) partitioner_ = rd_kafka_msg_partitioner_fnv1a;
  scatters_keys_ = partitioner == "random";
}

const Topic* Topics::find(std::string_view name) {
  if (last_ != nullptr && last_->name == name) return last_;
  const auto found = topics_.find(name);
  return last_ = found == topics_.end() ? nullptr : &found->second;
}

const Topic& Topics::prepare(const std::string& name, const TopicSettings& settings) {
  Topic topic{name, client_.topic(name)};
  const auto exists = [&] {
    topic.partitions = admin_.partitions(topic.handle).value_or(0);
    return topic.partitions > 0;
  };
  if (!exists()) {
    if (settings.create) {
      admin_.create(name, settings, Admin::Mode::Real);
    } else if (!settings.brokers_create) {
      throw RetryError{missing_topic(name, settings).what()};
    }
    client_.keep_trying("find topic " + name, Client::kPatience, [&](int) { return exists(); });
  }
  const std::optional<ResourceConfig> config = admin_.topic_config(name);
  topic.compacted = config.value_or(ResourceConfig{settings.whole_config()}).compacts();
  if (config) take_limits(*config, topic);
  topic.described = Clock::now();
  if (!name.starts_with(kPositionTopicPrefix)) follow(topic, settings);
  return topics_.insert_or_assign(name, std::move(topic)).first->second;
}

void Topics::follow(Topic& topic, const TopicSettings& settings) {
  const bool is_tables = extents_.find(topic.name) != nullptr;
  const bool has_lost_records = !extents_.follow(admin_, {topic.name}).empty();
  Extent& extent = *extents_.find(topic.name);
  if (has_lost_records && is_tables) extents_.report_loss(extent);
  if (has_lost_records) log::warning("topic {} was deleted, or has lost records", topic.name);
  if (extent.ends.empty()) throw RetryError{fmt::format("topic {} is gone", topic.name)};

  if (topic.compacted || !scatters_keys_) choose_key_partitions(topic, settings, extent);
  topic.extent = extents_by_handle_[topic.handle.get()] = &extent;
}

void Topics::refresh(const Topic& topic) {
  if (Clock::now() < topic.described + std::chrono::seconds{1}) return;
  Topic& known = topics_.at(topic.name);
  if (const auto config = admin_.topic_config(topic.name)) take_limits(*config, known);
  known.described = Clock::now();
}

std::int32_t Topics::partition_for(const Topic& topic, std::string_view key) const {
  if (topic.extent == nullptr || (scatters_keys_ && !topic.compacted)) return RD_KAFKA_PARTITION_UA;
  return partitioner_(topic.handle.get(), key.data(), key.size(), topic.extent->key_partitions,
                      nullptr, nullptr);
}

std::int32_t Topics::likely_partition(const Topic& topic, std::string_view key) const {
  return partitioner_(topic.handle.get(), key.data(), key.size(), topic.partitions, nullptr,
                      nullptr);
}

void Topics::acknowledged(const rd_kafka_message_t& message) {
  if (const auto found = extents_by_handle_.find(message.rkt); found != extents_by_handle_.end())
    extents_.acknowledged(*found->second, message.partition, message.offset);
}

}  // namespace tidemark::kafka
