// Debezium Server's application.properties, which holds a connector and a sink under prefixes.

#include <fmt/core.h>

#include <algorithm>

#include "cli/import/import.h"
#include "core/error.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

// Quarkus writes ${NAME} or ${NAME:default} for a variable.
std::string with_connects_variables(std::string_view value) {
  std::string text;
  for (auto open = value.find("${"); open != std::string_view::npos; open = value.find("${")) {
    const auto close = value.find('}', open);
    if (close == std::string_view::npos) break;
    const bool is_escaped = open > 0 && (value[open - 1] == '$' || value[open - 1] == '\\');
    const std::string_view inner = value.substr(open + 2, close - open - 2);
    text += value.substr(0, open - (is_escaped ? 1 : 0));
    text += is_escaped ? fmt::format("${{{}}}", inner)
                       : fmt::format("${{env:{}}}", inner.substr(0, inner.find(':')));
    value.remove_prefix(close + 1);
  }
  return text += value;
}

class ServerProperties {
 public:
  explicit ServerProperties(const PropertyMap& properties) {
    const auto chosen = properties.find("quarkus.profile");
    const std::string active = '%' + (chosen == properties.end() ? "prod" : chosen->second) + '.';
    for (const auto& [name, value] : properties) {
      const bool is_active = name.starts_with(active);
      // The environment may choose a profile too, and it may hide more.
      if (name.starts_with('%') && !is_active && name.find(".debezium.") != std::string::npos &&
          (chosen == properties.end() || active.find_first_of(",$") != std::string::npos)) {
        throw UsageError{
            fmt::format("{} is for a profile, and the file does not say which one is in use",
                        one_line(name.substr(0, name.find('.')))),
            "add quarkus.profile=NAME to a copy of it, with one name"};
      }
      // A profile's own sort first, and so count.
      if (is_active || !name.starts_with('%'))
        left_.emplace(name.substr(is_active ? active.size() : 0), with_connects_variables(value));
    }
  }

  PropertyMap as_connectors() {
    move_under("debezium.source.", "");
    move_under("debezium.transforms", "transforms");
    move_under("debezium.predicates", "predicates");
    for (const std::string part : {"key", "value"}) add_converter(part);
    std::erase_if(left_,
                  [](const auto& property) { return property.first.starts_with("quarkus."); });
    for (const char* const shared :
         {"debezium.format.schemas.enable", "debezium.sink.kafka.producer.key.serializer",
          "debezium.sink.kafka.producer.value.serializer"})
      left_.erase(shared);
    move_under("debezium.sink.kafka.producer.", "producer.");
    made_.merge(left_);
    return made_;
  }

 private:
  void move_under(std::string_view prefix, const std::string& new_prefix) {
    std::erase_if(left_, [&](const auto& property) {
      const auto& [name, value] = property;
      if (name.starts_with(prefix)) made_[new_prefix + name.substr(prefix.size())] = value;
      return name.starts_with(prefix);
    });
  }

  void add_converter(const std::string& part) {
    static const PropertyMap converters{
        {"json", "org.apache.kafka.connect.json.JsonConverter"},
        {"avro", "io.confluent.connect.avro.AvroConverter"},
        {"simplestring", "org.apache.kafka.connect.storage.StringConverter"}};
    const std::string converter = part + ".converter";
    const auto format = left_.extract("debezium.format." + part);
    const auto known = converters.find(format ? ascii_lower(format.mapped()) : "json");
    made_[converter] = known == converters.end() ? "io.debezium.converters" : known->second;
    if (const auto both = left_.find("debezium.format.schemas.enable"); both != left_.end())
      made_[converter + ".schemas.enable"] = both->second;
    move_under(fmt::format("debezium.format.{}.", part), converter + '.');
  }

  PropertyMap left_;
  PropertyMap made_;
};

void translate_rabbitmq(Translation& from, Section& sink, const std::string& at) {
  const auto take = [&](const char* name, const char* otherwise) {
    return from.take(at + "connection." + name).value_or(otherwise);
  };
  const std::string host = take("host", "localhost") + ':' + take("port", "5672");
  const std::string virtual_host = from.take(at + "connection.virtual.host").value_or("/");
  sink.text("url", fmt::format("amqp://{}/{}", host,
                               virtual_host.starts_with("${") ? virtual_host
                                                              : percent_encode(virtual_host)));
  sink.text("user", take("username", "guest"));
  sink.text("password", take("password", "guest"));
  if (const auto exchange = from.take(at + "exchange")) {
    sink.text("exchange", *exchange);
  } else {
    from.report(at + "exchange",
                "all tables go to one exchange here, with their topics as routing keys");
  }
  const auto routing_key = from.take(at + "routingKey");
  if (routing_key && !from.take_flag(at + "routingKeyFromTopicName", false))
    from.report(at + "routingKey",
                "each record's topic is its routing key here; set routing_key to change that");
}

}  // namespace

bool is_debezium_servers(const PropertyMap& properties) {
  return std::ranges::any_of(properties, [](const auto& property) {
    return property.first.ends_with("debezium.source.connector.class");
  });
}

PropertyMap from_debezium_server(const PropertyMap& properties) {
  return ServerProperties{properties}.as_connectors();
}

std::string translate_server_sink(Translation& from, Section& sink) {
  std::string type = ascii_lower(from.take("debezium.sink.type").value_or("kafka"));
  const std::string at = fmt::format("debezium.sink.{}.", type);
  if (type == "rabbitmq") {
    translate_rabbitmq(from, sink, at);
  } else if (type == "redis") {
    sink.text("url",
              fmt::format("redis{}://{}", from.take_flag(at + "ssl.enabled", false) ? "s" : "",
                          from.take(at + "address").value_or("localhost:6379")));
    sink.text("mode", "stream");
    for (const std::string key : {"user", "password"}) {
      if (const auto value = from.take(at + key)) sink.text(key, *value);
    }
    from.report(at + "message.format",
                R"(entries have the fields key and value, as in "extended")");
  } else if (type == "http") {
    sink.text("url", from.take(at + "url").value_or("${env:K_SINK}"));
    from.report("debezium.sink.type", "each request holds a JSON array of records here");
  } else if (type != "kafka") {
    throw UsageError{"debezium.sink.type names a destination that Tidemark has no sink for",
                     "import a copy with debezium.sink.type=kafka, and then change the sink's url"};
  }
  return type;
}

}  // namespace tidemark::importing
