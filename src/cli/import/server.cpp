// Debezium Server's application.properties, which holds a connector and a sink under prefixes.

#include <fmt/core.h>

#include <algorithm>

#include "cli/import/import.h"
#include "cli/import/quarkus_expressions.h"
#include "core/error.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

// Debezium Server takes DEBEZIUM_SOURCE_SLOT_NAME for debezium.source.slot.name.
std::string dotted_name(std::string name) {
  if (!name.starts_with("DEBEZIUM_") && !name.starts_with("QUARKUS_")) return name;
  std::ranges::replace(name, '_', '.');
  return ascii_lower(name);
}

// Removes the properties that have the prefix, and gives them without it.
PropertyMap take_under(PropertyMap& properties, std::string_view prefix) {
  PropertyMap taken;
  std::erase_if(properties, [&](const auto& property) {
    const auto& [name, value] = property;
    if (name.starts_with(prefix)) taken[name.substr(prefix.size())] = value;
    return name.starts_with(prefix);
  });
  return taken;
}

std::string converter_class(std::string_view format) {
  static const PropertyMap converters{
      {"json", "org.apache.kafka.connect.json.JsonConverter"},
      {"jsonbytearray", "org.apache.kafka.connect.json.JsonConverter"},
      {"avro", "io.confluent.connect.avro.AvroConverter"},
      {"simplestring", "org.apache.kafka.connect.storage.StringConverter"}};
  const auto known = converters.find(ascii_lower(trim(format)));
  return known == converters.end() ? "io.debezium.converters" : known->second;
}

PropertyMap for_each_converter(const PropertyMap& options) {
  PropertyMap all;
  for (const auto& [name, value] : options) {
    all["key.converter." + name] = all["value.converter." + name] = value;
    if (name == "schemas.enable") all["header.converter." + name] = value;
  }
  return all;
}

class ServerProperties {
 public:
  explicit ServerProperties(const PropertyMap& properties) {
    const auto chosen = properties.find(properties.contains("QUARKUS_PROFILE") ? "QUARKUS_PROFILE"
                                                                               : "quarkus.profile");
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
      // The environment's count over all others. A profile's own sort first, and so come next.
      if (const std::string dotted = dotted_name(name); dotted != name) {
        left_[dotted] = value;
      } else if (is_active || !name.starts_with('%')) {
        left_.emplace(name.substr(is_active ? active.size() : 0), value);
      }
    }
    left_ = with_expressions_expanded(left_);
  }

  PropertyMap as_connectors() {
    move_under("debezium.source.", "");
    move_under("debezium.transforms", "transforms");
    move_under("debezium.predicates", "predicates");
    add_converters();
    std::erase_if(left_,
                  [](const auto& property) { return property.first.starts_with("quarkus."); });
    left_.erase("debezium.sink.kafka.producer.key.serializer");
    left_.erase("debezium.sink.kafka.producer.value.serializer");
    move_under("debezium.sink.kafka.producer.", "producer.");
    made_.merge(left_);
    return made_;
  }

 private:
  void move_under(std::string_view prefix, const std::string& new_prefix) {
    for (const auto& [name, value] : take_under(left_, prefix)) made_[new_prefix + name] = value;
  }

  // Of a converter's options, debezium.format.PART.* count over debezium.format.*, and those over
  // the connector's PART.converter.* and converter.*.
  void add_converters() {
    PropertyMap own;
    for (const std::string part : {"key", "value", "header"}) {
      const auto format = left_.extract("debezium.format." + part);
      own[part + ".converter"] = converter_class(format ? format.mapped() : "json");
      for (const auto& [name, value] : take_under(left_, "debezium.format." + part + '.'))
        own[fmt::format("{}.converter.{}", part, name)] = value;
    }
    own.merge(for_each_converter(take_under(left_, "debezium.format.")));
    const PropertyMap fallbacks = take_under(made_, "converter.");
    own.merge(made_);
    own.merge(for_each_converter(fallbacks));
    made_ = std::move(own);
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
  return !properties.contains("connector.class") &&
         std::ranges::any_of(properties, [](const auto& property) {
           const std::string name = dotted_name(property.first);
           return name.starts_with("debezium.") ||
                  (name.starts_with('%') && contains_text(name, ".debezium."));
         });
}

PropertyMap from_debezium_server(const PropertyMap& properties) {
  PropertyMap connector = ServerProperties{properties}.as_connectors();
  if (!connector.contains("connector.class")) {
    throw UsageError{"a file of Debezium Server's lacks debezium.source.connector.class",
                     "put all of its properties and DEBEZIUM_ variables in one file"};
  }
  return connector;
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
