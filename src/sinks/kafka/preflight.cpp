#include "sinks/kafka/preflight.h"

#include <fmt/core.h>

#include "sinks/kafka/topics.h"

namespace tidemark::kafka {

void check_topics(Admin& admin, const PlannedTopics& topics) {
  const TopicDescriptions found = admin.describe(names_of(topics));
  for (const auto& [name, planned] : topics) {
    const auto topic = found.find(name);
    if (topic == found.end()) {
      if (planned.settings.create) admin.create(name, planned.settings, Admin::Mode::Trial);
      if (!planned.settings.create && !planned.settings.brokers_create)
        throw missing_topic(name, planned.settings);
    } else if (topic->second.is_read_only) {
      throw denied("this principal may not write to topic " + name, "Write on topic " + name);
    }
    if (planned.keyless_table.empty()) continue;
    const auto config = topic == found.end() ? std::nullopt : admin.topic_config(name);
    if (config.value_or(ResourceConfig{planned.settings.whole_config()}).compacts())
      throw keyless_in_compacted(planned.keyless_table, name);
  }
}

std::set<std::string> names_of(const PlannedTopics& topics) {
  std::set<std::string> names;
  for (const auto& topic : topics) names.insert(topic.first);
  return names;
}

}  // namespace tidemark::kafka
