#include "sinks/kafka/kafka_settings.h"

#include <algorithm>

#include "core/text.h"
#include "net/url.h"
#include "sinks/kafka/client.h"
#include "sinks/kafka/login.h"

namespace tidemark::kafka {
namespace {

std::string read_brokers(const Setting& url) {
  constexpr std::string_view kScheme = "kafka://";
  std::string_view list = url.string();
  list.remove_prefix(list.starts_with(kScheme) ? kScheme.size() : list.size());
  if (list.ends_with('/')) list.remove_suffix(1);
  const auto is_broker = [](std::string_view host) {
    const auto parsed = net::Url::parse("kafka://" + std::string{host});
    return parsed && parsed->host == host;
  };
  const std::vector<std::string_view> hosts = split(list, ',');
  if (hosts.empty() || !std::ranges::all_of(hosts, is_broker)) {
    url.reject("is not a list of brokers",
               "write kafka://HOST:9092,HOST2:9092, and put credentials in the sink's properties");
  }
  return std::string{list};
}

void refuse_unsafe_property(const std::string& name, const Setting& setting) {
  const std::string value = ascii_lower(setting.scalar());
  if (((name == "acks" || name == "request.required.acks") && value != "all" && value != "-1") ||
      (name == "enable.idempotence" && value != "true") || name == "delivery.report.only.error" ||
      name == "isolation.level" || name == "enabled_events" || name.starts_with("topic.acks") ||
      name.starts_with("topic.request.required.acks")) {
    setting.reject("would let changes be lost or reordered", "remove it");
  }
  if (name == "bootstrap.servers" || name == "metadata.broker.list") {
    setting.reject("is set by the sink's url", "remove it");
  }
  if (name == "transactional.id") {
    setting.reject("is set by the sink", "set exactly_once = true, and transactional_id beside it");
  }
}

Properties read_properties(const Setting& section) {
  Properties properties;
  for (const auto& [name, setting] : section.leaves()) {
    refuse_unsafe_property(name, *setting);
    if (const auto problem = property_problem(name, setting->scalar())) {
      setting->reject(problem->cause(), problem->fix());
    }
    properties[name] = setting->scalar();
  }
  return properties;
}

TopicSettings read_topic_settings(const Setting& section) {
  section.allow_only(
      {"create", "partitions", "replication", "compact", "config", "key_partitions"});
  TopicSettings topics;
  section.read_flag("create", topics.create);
  section.read_flag("compact", topics.compact);
  if (const auto* s = section.find("partitions"))
    topics.partitions = static_cast<int>(s->count(1, 100'000));
  if (const auto* s = section.find("replication"))
    topics.replication = static_cast<int>(s->count(1, 100));
  if (const auto* s = section.find("config")) {
    for (const auto& [name, setting] : s->leaves()) topics.config[name] = setting->scalar();
  }
  if (const auto* s = section.find("key_partitions")) {
    for (const auto& [name, setting] : s->leaves())
      topics.key_partitions[name] = static_cast<int>(setting->count(1, 100'000));
  }
  return topics;
}

void require_place_for_password(const Setting& command, const Properties& properties) {
  const auto property = password_property(properties);
  if (!property) {
    command.reject("has no use here",
                   "set sasl.mechanism in the sink's properties to PLAIN, SCRAM-SHA-256, "
                   "SCRAM-SHA-512, or OAUTHBEARER with sasl.oauthbearer.method = \"oidc\"");
  }
  if (const std::string name{*property}; properties.contains(name))
    command.reject("is given beside " + name, "remove one of the two");
}

}  // namespace

Properties TopicSettings::whole_config() const {
  Properties whole = config;
  if (compact) whole.emplace("cleanup.policy", "compact");
  return whole;
}

// With two replicas, that setting would stop the writes whenever one broker restarts.
Properties TopicSettings::config_of_new_topic(std::int64_t brokers_replication,
                                              std::int64_t brokers_in_sync) const {
  Properties whole = whole_config();
  if ((replication > 0 ? replication : brokers_replication) >= 3 && brokers_in_sync < 2)
    whole.emplace("min.insync.replicas", "2");
  return whole;
}

Settings read_settings(const Setting& url, const Setting& section) {
  Settings settings{.sink_name = section.key(), .brokers = read_brokers(url)};
  if (const auto* s = section.find("properties")) settings.properties = read_properties(*s);
  settings.password_command = PasswordCommand{section};
  if (const auto* s = section.find("password_command"))
    require_place_for_password(*s, settings.properties);
  if (const auto* s = section.find("topics")) settings.topics = read_topic_settings(*s);
  if (const auto allow = settings.properties.find("allow.auto.create.topics");
      allow != settings.properties.end())
    settings.topics.brokers_create = ascii_lower(allow->second) == "true";
  section.read_flag("exactly_once", settings.exactly_once);
  if (const auto* s = section.find("transactional_id")) {
    if (!settings.exactly_once)
      s->reject("has no use here", "set exactly_once = true, or remove it");
    settings.transactional_id = s->nonempty_string();
  }
  return settings;
}

}  // namespace tidemark::kafka
