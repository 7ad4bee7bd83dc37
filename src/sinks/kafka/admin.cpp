#include "sinks/kafka/admin.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "core/numbers.h"
#include "os/log.h"

namespace tidemark::kafka {
namespace {

using ConfigResource = Owned<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy>;

// For the library's functions that return an array and write its length.
template <typename Object, typename Item>
std::span<Item> items_of(Item* (*function)(const Object*, std::size_t*), const Object* object) {
  std::size_t count = 0;
  Item* const first = function(object, &count);
  return {first, count};
}

bool topic_exists(const std::string& name, rd_kafka_resp_err_t error) {
  if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return true;
  if (error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) return false;
  throw_error(error, fmt::format("cannot use topic {}: {}", name, rd_kafka_err2str(error)),
              "Describe on topic " + name);
}

}  // namespace

std::string ResourceConfig::text(const std::string& name) const {
  const auto found = values.find(name);
  return found == values.end() ? "" : found->second;
}

std::optional<std::int64_t> ResourceConfig::number(const std::string& name) const {
  return parse_integer<std::int64_t>(text(name));
}

bool ResourceConfig::compacts() const {
  return text("cleanup.policy").find("compact") != std::string::npos;
}

std::string Admin::cluster_id() {
  std::string id;
  client_.keep_trying("reach Kafka", patience_, [&](int timeout_ms) {
    char* const text = rd_kafka_clusterid(client_.get(), timeout_ms);
    if (text == nullptr) return false;
    id = text;
    rd_kafka_mem_free(client_.get(), text);
    return true;
  });
  client_.note_login();
  return id;
}

Admin::Metadata Admin::metadata(const TopicHandle& topic) {
  Metadata found;
  const std::string job = fmt::format("look up topic {}", rd_kafka_topic_name(topic.get()));
  client_.keep_trying(job, patience_, [&](int timeout_ms) {
    const rd_kafka_metadata_t* answer = nullptr;
    rd_kafka_metadata(client_.get(), 0, topic.get(), &answer, timeout_ms);
    found.reset(answer);
    return found && found->topic_cnt == 1 &&
           found->topics->err != RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
  });
  return found;
}

std::optional<int> Admin::partitions(const TopicHandle& topic) {
  const Metadata found = metadata(topic);
  if (!topic_exists(rd_kafka_topic_name(topic.get()), found->topics->err)) return std::nullopt;
  return found->topics->partition_cnt;
}

int Admin::replicas(const std::string& name) {
  const Metadata found = metadata(client_.topic(name));
  return found->topics->partition_cnt > 0 ? found->topics->partitions->replica_cnt : 0;
}

#if RD_KAFKA_VERSION >= 0x02030000

TopicDescriptions Admin::describe(const std::set<std::string>& names) {
  if (names.empty()) return {};
  std::vector<const char*> wanted;
  wanted.reserve(names.size());
  for (const std::string& name : names) wanted.push_back(name.c_str());
  const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> collection{
      rd_kafka_TopicCollection_of_topic_names(wanted.data(), wanted.size())};
  const Reply reply =
      ask(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, Mode::Real, [&](auto* options, auto* replies) {
        const Error ignored{rd_kafka_AdminOptions_set_include_authorized_operations(options, 1)};
        rd_kafka_DescribeTopics(client_.get(), collection.get(), options, replies);
      });

  TopicDescriptions found;
  for (const auto* const topic : items_of(rd_kafka_DescribeTopics_result_topics,
                                          rd_kafka_event_DescribeTopics_result(reply.get()))) {
    const std::string name = rd_kafka_TopicDescription_name(topic);
    if (!topic_exists(name, rd_kafka_error_code(rd_kafka_TopicDescription_error(topic)))) continue;
    TopicDescription& description = found[name];
    description.partitions =
        static_cast<int>(items_of(rd_kafka_TopicDescription_partitions, topic).size());
    if (const auto* const id = rd_kafka_TopicDescription_topic_id(topic);
        rd_kafka_Uuid_most_significant_bits(id) != 0) {
      description.id = rd_kafka_Uuid_base64str(id);
    }
    // A broker that can tell lists Describe at least.
    const auto allowed = items_of(rd_kafka_TopicDescription_authorized_operations, topic);
    description.is_read_only =
        !allowed.empty() && std::ranges::count(allowed, RD_KAFKA_ACL_OPERATION_WRITE) == 0;
  }
  return found;
}

#else

TopicDescriptions Admin::describe(const std::set<std::string>& names) {
  TopicDescriptions found;
  for (const std::string& name : names) {
    if (const auto count = partitions(client_.topic(name))) found[name].partitions = *count;
  }
  return found;
}

#endif

std::map<std::string, Ends> Admin::ends(const TopicDescriptions& topics) {
  if (topics.empty()) return {};
  Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy> list;
  client_.keep_trying("find the ends of the topics", patience_, [&](int timeout_ms) {
    list.reset(rd_kafka_topic_partition_list_new(0));
    for (const auto& [name, topic] : topics) {
      for (int partition = 0; partition < topic.partitions; ++partition) {
        rd_kafka_topic_partition_list_add(list.get(), name.c_str(), partition)->offset =
            RD_KAFKA_OFFSET_END;
      }
    }
    return rd_kafka_offsets_for_times(client_.get(), list.get(), timeout_ms) ==
           RD_KAFKA_RESP_ERR_NO_ERROR;
  });
  std::map<std::string, Ends> found;
  for (const auto& end : std::span{list->elems, static_cast<std::size_t>(list->cnt)}) {
    Ends& of_topic = found[end.topic];
    of_topic.resize(topics.at(end.topic).partitions, -1);
    if (end.err == RD_KAFKA_RESP_ERR_NO_ERROR) of_topic.at(end.partition) = end.offset;
  }
  return found;
}

std::optional<ResourceConfig> Admin::topic_config(const std::string& name) {
  return config(RD_KAFKA_RESOURCE_TOPIC, name);
}

std::optional<ResourceConfig> Admin::broker_config(const TopicHandle& topic) {
  const Metadata found = metadata(topic);
  if (found->broker_cnt == 0) return std::nullopt;
  return config(RD_KAFKA_RESOURCE_BROKER, std::to_string(found->brokers->id));
}

std::optional<ResourceConfig> Admin::config(rd_kafka_ResourceType_t type, const std::string& name) {
  const ConfigResource resource{rd_kafka_ConfigResource_new(type, name.c_str())};
  Reply reply;
  const rd_kafka_ConfigResource_t* result = nullptr;
  // The broker that answers may not have heard of a new topic yet.
  client_.keep_trying("describe " + name, patience_, [&](int) {
    reply = ask(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, Mode::Real, [&](auto* options, auto* replies) {
      std::array wanted{resource.get()};
      rd_kafka_DescribeConfigs(client_.get(), wanted.data(), wanted.size(), options, replies);
    });
    const auto results = items_of(rd_kafka_DescribeConfigs_result_resources,
                                  rd_kafka_event_DescribeConfigs_result(reply.get()));
    result = results.empty() ? nullptr : results.front();
    return result == nullptr ||
           rd_kafka_ConfigResource_error(result) != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
  });
  if (result == nullptr || rd_kafka_ConfigResource_error(result) != RD_KAFKA_RESP_ERR_NO_ERROR)
    return std::nullopt;

  ResourceConfig found;
  for (const auto* const entry : items_of(rd_kafka_ConfigResource_configs, result)) {
    const char* const value = rd_kafka_ConfigEntry_value(entry);
    if (value == nullptr) continue;
    found.values[rd_kafka_ConfigEntry_name(entry)] = value;
    if (rd_kafka_ConfigEntry_source(entry) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG)
      found.overrides[rd_kafka_ConfigEntry_name(entry)] = value;
  }
  return found;
}

void Admin::create(const std::string& name, const TopicSettings& settings, Mode mode) {
  std::array<char, 256> unused{};
  const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> topic{rd_kafka_NewTopic_new(
      name.c_str(), settings.partitions, settings.replication, unused.data(), unused.size())};
  ensure(topic != nullptr, "a topic's counts have been checked");
  const bool may_have_three = settings.replication < 0 || settings.replication >= 3;
  const auto brokers = may_have_three ? broker_config(client_.topic(name)) : std::nullopt;
  const auto brokers_own = [&](const char* setting) {
    return brokers ? brokers->number(setting).value_or(1) : 1;
  };
  // With more replicas, the brokers' own minimum may well be above the one that we would set.
  const Properties config =
      !brokers && settings.replication > 3
          ? settings.whole_config()
          : settings.config_of_new_topic(brokers_own("default.replication.factor"),
                                         brokers_own("min.insync.replicas"));
  for (const auto& [key, value] : config)
    rd_kafka_NewTopic_set_config(topic.get(), key.c_str(), value.c_str());

  const Reply reply = ask(RD_KAFKA_ADMIN_OP_CREATETOPICS, mode, [&](auto* options, auto* replies) {
    std::array wanted{topic.get()};
    rd_kafka_CreateTopics(client_.get(), wanted.data(), wanted.size(), options, replies);
  });
  for (const auto* const result : items_of(rd_kafka_CreateTopics_result_topics,
                                           rd_kafka_event_CreateTopics_result(reply.get()))) {
    const auto error = rd_kafka_topic_result_error(result);
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) {
      if (mode == Mode::Real) log::info("created topic {}", name);
    } else if (error != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) {
      const char* const detail = rd_kafka_topic_result_error_string(result);
      throw_error(error,
                  fmt::format("cannot create topic {}: {}", name,
                              detail == nullptr ? rd_kafka_err2str(error) : detail),
                  "Create on topic " + name);
    }
  }
}

bool Admin::configure(const std::string& name, const Properties& overrides, Mode mode) {
  const ConfigResource resource{rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name.c_str())};
  for (const auto& [key, value] : overrides)
    rd_kafka_ConfigResource_set_config(resource.get(), key.c_str(), value.c_str());
  const Reply reply = ask(RD_KAFKA_ADMIN_OP_ALTERCONFIGS, mode, [&](auto* options, auto* replies) {
    std::array wanted{resource.get()};
    rd_kafka_AlterConfigs(client_.get(), wanted.data(), wanted.size(), options, replies);
  });
  const auto results = items_of(rd_kafka_AlterConfigs_result_resources,
                                rd_kafka_event_AlterConfigs_result(reply.get()));
  return !results.empty() &&
         rd_kafka_ConfigResource_error(results.front()) == RD_KAFKA_RESP_ERR_NO_ERROR;
}

Admin::Reply Admin::ask(rd_kafka_admin_op_t operation, Mode mode, const Request& request) {
  const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> replies{rd_kafka_queue_new(client_.get())};
  const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options{
      rd_kafka_AdminOptions_new(client_.get(), operation)};
  if (mode == Mode::Trial) {
    std::array<char, 256> unused{};
    ensure(rd_kafka_AdminOptions_set_validate_only(options.get(), 1, unused.data(),
                                                   unused.size()) == RD_KAFKA_RESP_ERR_NO_ERROR,
           "the request can be a trial");
  }
  Reply reply;
  bool is_asked = false;
  client_.keep_trying("get an answer about a topic", patience_, [&](int timeout_ms) {
    if (!std::exchange(is_asked, true)) request(options.get(), replies.get());
    reply.reset(rd_kafka_queue_poll(replies.get(), timeout_ms));
    // The library does not repeat a request whose connection broke. Ours are all safe to repeat.
    if (reply && rd_kafka_event_error(reply.get()) == RD_KAFKA_RESP_ERR__TRANSPORT)
      is_asked = false;
    return reply && is_asked;
  });
  if (const auto error = rd_kafka_event_error(reply.get()); error != RD_KAFKA_RESP_ERR_NO_ERROR) {
    throw_error(error, rd_kafka_event_error_string(reply.get()));
  }
  return reply;
}

}  // namespace tidemark::kafka
