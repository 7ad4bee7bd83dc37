#include "sinks/kafka/preflight.h"

#include <fmt/core.h>

#include "os/log.h"
#include "sinks/kafka/topics.h"

namespace tidemark::kafka {
namespace {

void warn_of_one_in_sync(Admin& admin, const std::string& name) {
  if (admin.replicas(name) < 2) return;
  const auto config = admin.topic_config(name);
  if (!config || config->number("min.insync.replicas").value_or(2) >= 2) return;
  log::warn_once(
      fmt::format("topic {} may acknowledge a record that only one of its replicas has", name),
      fmt::format("set min.insync.replicas=2 on topic {}; with only two replicas, it then takes no "
                  "writes while one is down",
                  name));
}

}  // namespace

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
    } else {
      warn_of_one_in_sync(admin, name);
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
