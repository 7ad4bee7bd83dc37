#include "sinks/kafka/topics.h"

#include <fmt/core.h>

#include <array>
#include <span>

#include "core/numbers.h"
#include "os/log.h"

namespace tidemark::kafka {

std::string Topics::cluster_id() {
  std::string id;
  client_.keep_trying("reach Kafka", [&](int timeout_ms) {
    char* const text = rd_kafka_clusterid(client_.get(), timeout_ms);
    if (text == nullptr) return false;
    id = text;
    rd_kafka_mem_free(client_.get(), text);
    return true;
  });
  return id;
}

const Topic* Topics::find(std::string_view name) {
  if (last_ != nullptr && last_->name == name) return last_;
  const auto found = topics_.find(name);
  return last_ = found == topics_.end() ? nullptr : &found->second;
}

const Topic& Topics::prepare(const std::string& name, const TopicSettings& settings) {
  Topic topic{name, client_.topic(name)};
  if (!partitions(topic)) {
    if (settings.create) create(name, settings);
    client_.keep_trying(fmt::format("find topic {}{}", name,
                                    settings.create ? "" : ", which this sink may not create,"),
                        [&](int) { return partitions(topic).has_value(); });
  }
  describe(topic);
  return topics_.insert_or_assign(name, std::move(topic)).first->second;
}

std::optional<int> Topics::partitions(const Topic& topic) {
  Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> metadata;
  client_.keep_trying("look up topic " + topic.name, [&](int timeout_ms) {
    const rd_kafka_metadata_t* answer = nullptr;
    rd_kafka_metadata(client_.get(), 0, topic.handle.get(), &answer, timeout_ms);
    metadata.reset(answer);
    return metadata && metadata->topic_cnt == 1;
  });
  const rd_kafka_metadata_topic_t& found = *metadata->topics;
  if (found.err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
      found.err == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE) {
    return std::nullopt;
  }
  if (found.err != RD_KAFKA_RESP_ERR_NO_ERROR) {
    throw_error(found.err,
                fmt::format("cannot use topic {}: {}", topic.name, rd_kafka_err2str(found.err)));
  }
  return found.partition_cnt;
}

Topics::Event Topics::ask(rd_kafka_admin_op_t operation, const Request& request) {
  const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> replies{rd_kafka_queue_new(client_.get())};
  const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options{
      rd_kafka_AdminOptions_new(client_.get(), operation)};
  request(options.get(), replies.get());
  Event reply;
  client_.keep_trying("get an answer about a topic", [&](int timeout_ms) {
    reply.reset(rd_kafka_queue_poll(replies.get(), timeout_ms));
    return reply != nullptr;
  });
  if (const auto error = rd_kafka_event_error(reply.get()); error != RD_KAFKA_RESP_ERR_NO_ERROR) {
    throw_error(error, rd_kafka_event_error_string(reply.get()));
  }
  return reply;
}

void Topics::create(const std::string& name, const TopicSettings& settings) {
  std::array<char, 256> unused{};
  const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> topic{rd_kafka_NewTopic_new(
      name.c_str(), settings.partitions, settings.replication, unused.data(), unused.size())};
  ensure(topic != nullptr, "a topic's counts have been checked");
  Properties config = settings.config;
  if (settings.compact) config.emplace("cleanup.policy", "compact");
  for (const auto& [key, value] : config)
    rd_kafka_NewTopic_set_config(topic.get(), key.c_str(), value.c_str());

  const Event reply = ask(RD_KAFKA_ADMIN_OP_CREATETOPICS, [&](const auto* options, auto* replies) {
    std::array wanted{topic.get()};
    rd_kafka_CreateTopics(client_.get(), wanted.data(), wanted.size(), options, replies);
  });
  std::size_t count = 0;
  const auto* const results =
      rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(reply.get()), &count);
  for (const rd_kafka_topic_result_t* const result : std::span{results, count}) {
    const auto error = rd_kafka_topic_result_error(result);
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) {
      log::info("created topic {}", name);
    } else if (error != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) {
      const char* const detail = rd_kafka_topic_result_error_string(result);
      throw_error(error, fmt::format("cannot create topic {}: {}", name,
                                     detail == nullptr ? rd_kafka_err2str(error) : detail));
    }
  }
}

void Topics::describe(Topic& topic) {
  const Owned<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> resource{
      rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.name.c_str())};
  Event reply;
  std::span<const rd_kafka_ConfigEntry_t* const> entries;
  // The broker that answers may not have heard of a new topic yet.
  client_.keep_trying("describe topic " + topic.name, [&](int) {
    reply = ask(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, [&](const auto* options, auto* replies) {
      std::array wanted{resource.get()};
      rd_kafka_DescribeConfigs(client_.get(), wanted.data(), wanted.size(), options, replies);
    });
    std::size_t count = 0;
    const auto* const results = rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(reply.get()), &count);
    if (count == 0) return true;
    const auto* const first = rd_kafka_ConfigResource_configs(*results, &count);
    entries = {first, count};
    return rd_kafka_ConfigResource_error(*results) != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
  });
  for (const rd_kafka_ConfigEntry_t* const entry : entries) {
    const std::string_view name = rd_kafka_ConfigEntry_name(entry);
    const char* const text = rd_kafka_ConfigEntry_value(entry);
    const std::string_view value = text == nullptr ? "" : text;
    if (name == "cleanup.policy") topic.compacted = value.find("compact") != std::string_view::npos;
    if (name == "max.message.bytes") topic.max_message_bytes = parse_integer<std::size_t>(value);
  }
}

}  // namespace tidemark::kafka
