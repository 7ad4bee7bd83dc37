#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/settings.h"
#include "os/password_command.h"

namespace tidemark::kafka {

using Properties = std::map<std::string, std::string>;

// [sinks.NAME.topics]
struct TopicSettings {
  bool create = true;
  // The user has set allow.auto.create.topics.
  bool brokers_create = false;
  // -1 stands for the broker's default.
  int partitions = -1;
  int replication = -1;
  bool compact = false;
  Properties config;
  // By topic, the number of partitions over which the user has agreed to spread its keys.
  std::map<std::string, int> key_partitions;

  // With what `compact` adds.
  [[nodiscard]] Properties whole_config() const;
  // Also with min.insync.replicas = 2, for 3 or more replicas, unless the user sets it or the
  // brokers' own is as high.
  [[nodiscard]] Properties config_of_new_topic(std::int64_t brokers_replication,
                                               std::int64_t brokers_in_sync) const;
};

// See docs/reference/kafka.md.
struct Settings {
  std::string sink_name;
  std::string brokers;
  // The librdkafka properties that the user has set.
  Properties properties;
  PasswordCommand password_command;
  TopicSettings topics;
  bool exactly_once = false;
  // Empty unless the user chose a transactional id.
  std::string transactional_id;
};

Settings read_settings(const Setting& url, const Setting& section);

}  // namespace tidemark::kafka
