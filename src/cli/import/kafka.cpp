// Brokers, producer settings and topic creation.

#include <fmt/core.h>

#include "cli/import/import.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

// The connector's own setting counts over the worker's.
std::optional<std::string> take_producer_setting(Translation& from, const std::string& name,
                                                 bool also_bare = false) {
  std::optional<std::string> value = also_bare ? from.take(name) : std::nullopt;
  for (const char* const prefix : {"producer.", "producer.override."}) {
    if (auto found = from.take(prefix + name)) value = std::move(found);
  }
  return value;
}

std::optional<std::string> jaas_option(std::string_view config, std::string_view name) {
  const auto at = config.find(fmt::format("{}=", name));
  if (at == std::string_view::npos) return std::nullopt;
  config.remove_prefix(at + name.size() + 1);
  if (!config.starts_with('"') && !config.starts_with('\'')) return std::nullopt;
  std::string value;
  for (std::size_t i = 1; i < config.size() && config[i] != config[0]; ++i) {
    if (config[i] == '\\' && i + 1 < config.size()) ++i;
    value += config[i];
  }
  return value;
}

void translate_producer(Translation& from) {
  Section& properties = from.section("[sinks.{}.properties]");
  for (const char* const name : {"security.protocol", "sasl.mechanism"}) {
    if (const auto value = take_producer_setting(from, name, true)) properties.text(name, *value);
  }
  if (const auto jaas = take_producer_setting(from, "sasl.jaas.config", true)) {
    const auto user = jaas_option(*jaas, "username");
    const auto password = jaas_option(*jaas, "password");
    if (user && password) {
      properties.text("sasl.username", *user);
      properties.text("sasl.password", *password);
    } else {
      from.report("sasl.jaas.config", "set librdkafka's sasl properties instead");
    }
  }
  for (const char* const name : {"compression.type", "client.id"}) {
    if (const auto value = take_producer_setting(from, name)) properties.text(name, *value);
  }
}

void translate_topic_creation(Translation& from) {
  const std::string prefix = "topic.creation.default.";
  from.take_choice("topic.creation.enable", {"true"});
  Section& topics = from.section("[sinks.{}.topics]");
  for (const auto& [property, key] :
       {std::pair{"partitions", "partitions"}, {"replication.factor", "replication"}}) {
    const long count = from.take_number(prefix + property).value_or(-1);
    if (count > 0) topics.toml(key, std::to_string(count));
  }
  Section& config = from.section("[sinks.{}.topics.config]");
  for (const std::string& name : from.names_under(prefix)) {
    config.text(name.substr(prefix.size()), from.take(name).value_or(""));
  }
}

}  // namespace

void translate_kafka(Translation& from, Section& sink, const std::optional<std::string>& sink_url) {
  std::vector<std::string> brokers =
      split_list(take_producer_setting(from, "bootstrap.servers", true).value_or(""));
  for (std::string& broker : brokers) {
    if (const auto scheme = broker.find("://"); scheme != std::string::npos)
      broker.erase(0, scheme + 3);
  }
  if (brokers.empty() && !sink_url) {
    brokers = {"${env:KAFKA_BOOTSTRAP_SERVERS}"};
    from.report("bootstrap.servers",
                "it is the worker's; give its file too, or --sink, or set KAFKA_BOOTSTRAP_SERVERS");
  }
  sink.text("url", sink_url.value_or("kafka://" + join(brokers, ",")));
  const bool connector_asks =
      from.take_choice("exactly.once.support", {"required", "requested"}) == "required";
  if (from.take_choice("exactly.once.source.support", {"enabled", "preparing", "disabled"}) ==
          "enabled" ||
      connector_asks) {
    sink.flag("exactly_once", true);
  }
  translate_producer(from);
  translate_topic_creation(from);
}

}  // namespace tidemark::importing
