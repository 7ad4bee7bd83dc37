// Topics, converters, type modes and transforms.

#include <fmt/core.h>

#include <algorithm>

#include "cli/import/import.h"
#include "cli/import/transforms.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

struct Converter {
  std::string encoding;
  bool null_as_default = true;
};

struct Converters {
  Converter key;
  Converter value;
};

void translate_registry(Translation& from, const std::string& converter, Section& registry) {
  const std::vector<std::string> urls = from.take_list(converter + ".schema.registry.url");
  if (urls.size() > 1) from.report(converter + ".schema.registry.url", "only the first is used");
  if (!urls.empty()) registry.text("url", urls.front());
  from.take_choice(converter + ".basic.auth.credentials.source", {"user_info", "url"});
  for (const char* const name :
       {".basic.auth.user.info", ".schema.registry.basic.auth.user.info"}) {
    const auto info = from.take(converter + name);
    if (!info) continue;
    // The colons of a reference to a secret part nothing.
    const auto colon = info->find(':', info->starts_with("${") ? info->find('}') : 0);
    registry.text("user", info->substr(0, colon));
    if (colon != std::string::npos) registry.text("password", info->substr(colon + 1));
  }
  if (!from.take_flag(converter + ".auto.register.schemas", true))
    registry.flag("auto_register", false);
}

Converter take_converter(Translation& from, const std::string& name, Section& registry) {
  const std::string type = from.take(name).value_or("");
  if (type == "io.confluent.connect.avro.AvroConverter") {
    translate_registry(from, name, registry);
    return {"avro", !from.take_flag(name + ".ignore.default.for.nullables", false)};
  }
  if (type.ends_with(".StringConverter")) return {"string", false};
  if (type.empty()) {
    from.report(
        name,
        "it is the worker's, and Connect's JSON converter is assumed; give the worker's file too");
  } else if (type != "org.apache.kafka.connect.json.JsonConverter") {
    from.report(name, "no equivalent; Connect's JSON converter stands in");
  }
  from.take_choice(name + ".decimal.format", {"base64"});
  return {from.take_flag(name + ".schemas.enable", true) ? "json_with_schema" : "json",
          from.take_flag(name + ".replace.null.with.default", true)};
}

void translate_header_converter(Translation& from, Section& debezium) {
  const auto type = from.take("header.converter");
  if (type == "org.apache.kafka.connect.json.JsonConverter") {
    debezium.text("header_encoding", from.take_flag("header.converter.schemas.enable", true)
                                         ? "json_with_schema"
                                         : "json");
  } else if (type && !type->ends_with(".SimpleHeaderConverter")) {
    from.report("header.converter", "no equivalent; Connect's default converter stands in");
  }
}

void translate_types(Translation& from, Section& debezium) {
  const auto copy = [&](const char* property, const char* key,
                        const std::vector<std::string_view>& words) {
    if (const auto value = from.take_choice(property, words)) debezium.text(key, *value);
  };
  copy("decimal.handling.mode", "decimals", {"precise", "double", "string"});
  copy("time.precision.mode", "times",
       {"adaptive", "adaptive_time_microseconds", "microseconds", "nanoseconds", "connect",
        "isostring"});
  copy("binary.handling.mode", "binaries", {"bytes", "base64", "base64-url-safe", "hex"});
  copy("interval.handling.mode", "intervals", {"numeric", "string"});
  copy("hstore.handling.mode", "hstores", {"json", "map"});
  for (const std::string what : {"schema", "field"}) {
    debezium.text(what + "_names",
                  from.take_choice(what + ".name.adjustment.mode", {"none", "avro", "avro_unicode"})
                      .value_or("none"));
  }
  if (const auto digits = from.take_number("money.fraction.digits"))
    debezium.toml("money_digits", std::to_string(*digits));
  debezium.text("unknown_types",
                from.take_flag("include.unknown.datatypes", false) ? "bytes" : "drop");
  debezium.text("unconvertible", "null");
  if (!from.peek("unavailable.value.placeholder").value_or("hex:").starts_with("hex:")) {
    debezium.text("placeholder", from.take("unavailable.value.placeholder").value_or(""));
  }
}

void translate_topics(Translation& from, Sections to, const std::string& prefix) {
  to.sink.text("topic_prefix", prefix);
  const std::string dot = literal_in_template(from.take("topic.delimiter").value_or("."));
  const auto transactions = from.take("topic.transaction");
  const auto heartbeats = from.take("topic.heartbeat.prefix");
  if (dot != ".") {
    to.sink.text("topic", fmt::format("{{prefix}}{0}{{schema}}{0}{{table}}", dot));
    to.sink.text("message_topic", fmt::format("{{prefix}}{}message", dot));
  }
  if (dot != "." || transactions) {
    to.sink.text("transaction_topic",
                 "{prefix}" + dot + literal_in_template(transactions.value_or("transaction")));
  }
  if (dot != "." || heartbeats) {
    to.sink.text(
        "heartbeat_topic",
        literal_in_template(heartbeats.value_or("__debezium-heartbeat")) + dot + "{prefix}");
  }
  if (from.take_flag("provide.transaction.metadata", false))
    to.sink.flag("transaction_events", true);
  if (!from.take_flag("extended.headers.enabled", true)) to.debezium.flag("context_headers", false);
  if (const long interval = from.take_number("heartbeat.interval.ms").value_or(0); interval > 0) {
    to.debezium.text("heartbeat", fmt::format("{}ms", interval));
  }
}

std::string take_delete_mode(Translation& from, const std::string& at) {
  if (const auto mode = from.take_choice(
          at + "delete.tombstone.handling.mode",
          {"drop", "tombstone", "rewrite", "rewrite-with-tombstone", "delete-to-tombstone"})) {
    return *mode;
  }
  if (!from.peek(at + "delete.handling.mode") && !from.peek(at + "drop.tombstones"))
    return "tombstone";
  // As Debezium 2 spelled it.
  const auto deletes = from.take_choice(at + "delete.handling.mode", {"drop", "rewrite", "none"});
  const bool drops_tombstones = from.take_flag(at + "drop.tombstones", true);
  if (deletes == "rewrite") return drops_tombstones ? "rewrite" : "rewrite-with-tombstone";
  return drops_tombstones && deletes != "none" ? "drop" : "delete-to-tombstone";
}

std::vector<std::string> take_added(Translation& from, const std::string& property) {
  const bool has_own_prefix = !from.names_under(property + ".prefix").empty();
  const std::string prefix = from.take(property + ".prefix").value_or(has_own_prefix ? "" : "__");
  std::vector<std::string> fields;
  for (const std::string& field : from.take_list(property)) {
    const auto colon = field.find(':');
    std::string name = field.substr(colon + 1);
    if (colon == std::string::npos) std::ranges::replace(name, '.', '_');
    if (field.starts_with("transaction")) {
      from.report(property, "fields of the transaction block are left out");
    } else {
      fields.push_back(fmt::format("{}:{}{}", field.substr(0, colon), prefix, name));
    }
  }
  return fields;
}

void translate_unwrap(Translation& from, Sections to, const std::string& at) {
  to.sink.text("format", "row");
  to.sink.text("truncates", "skip");
  to.debezium.flag("allow_keyless", true);
  const std::string mode = take_delete_mode(from, at);
  if (mode == "tombstone") to.debezium.text("deletes", "encoded_null");
  if (mode == "drop") to.debezium.text("deletes", "drop");
  if (mode.starts_with("rewrite")) to.debezium.text("deletes", "rewrite");
  if (mode == "rewrite") to.sink.flag("tombstones", false);
  if (!from.take_flag(at + "replace.null.with.default", true))
    to.debezium.flag("null_as_default", false);
  to.debezium.list("add_fields", take_added(from, at + "add.fields"));
  to.debezium.list("add_headers", take_added(from, at + "add.headers"));
}

std::string outbox_topic(Translation& from, const std::string& at) {
  constexpr std::string_view kValue = "${routedByValue}";
  const std::string field = from.take(at + "route.by.field").value_or("aggregatetype");
  const std::string form =
      from.take(at + "route.topic.replacement").value_or("outbox.event.${routedByValue}");
  from.take_choice(at + "route.topic.regex", {"(?<routedbyvalue>.*)"});
  std::string topic;
  std::string_view rest = form;
  for (auto found = rest.find(kValue); found != std::string_view::npos; found = rest.find(kValue)) {
    topic += fmt::format("{}{{{}}}", literal_in_template(rest.substr(0, found)), field);
    rest.remove_prefix(found + kValue.size());
  }
  return topic + literal_in_template(rest);
}

void translate_outbox(Translation& from, Sections to, const std::string& at,
                      const Converters& converters, const std::vector<std::string>& tables) {
  Section& outbox = from.section("[outbox]");
  outbox.list("tables", tables);
  outbox.text("topic", outbox_topic(from, at));
  for (const auto& [property, key] :
       {std::pair{"key", "key"}, {"id", "id"}, {"payload", "payload"}, {"timestamp", "time"}}) {
    if (const auto column = from.take(fmt::format("{}table.field.event.{}", at, property)))
      outbox.text(key, *column);
  }
  const std::string placement = at + "table.fields.additional.placement";
  std::vector<std::string> headers;
  for (const std::string& entry : from.take_list(placement)) {
    const std::vector<std::string> parts = split_list(entry, ':');
    if (parts.size() >= 2 && parts[1] == "header") {
      headers.push_back(parts.size() > 2 ? parts[0] + ':' + parts[2] : parts[0]);
    } else {
      from.report(placement, "only its headers are carried over");
    }
  }
  outbox.list("headers", headers);

  const bool expands = from.take_flag(at + "table.expand.json.payload", false);
  if (expands) {
    from.report(at + "table.expand.json.payload",
                "the payload is sent as it is stored, with its null members and no schema");
  }
  if (converters.key.encoding != "string") to.debezium.flag("encode_outbox_key", true);
  if (converters.value.encoding != "string" && !expands)
    to.debezium.flag("encode_outbox_payload", true);
  if (from.take_flag(at + "route.tombstone.on.empty.payload", false))
    to.debezium.flag("empty_outbox_payload_deletes", true);
  from.take_choice(at + "table.op.invalid.behavior", {"warn", "error"});
}

}  // namespace

void translate_format(Translation& from, Sections to, const std::string& prefix,
                      const std::vector<std::string>& tables) {
  TransformChain chain{from, prefix};
  Section& registry = from.section("[sinks.{}.registry]");
  const Converters converters{take_converter(from, "key.converter", registry),
                              take_converter(from, "value.converter", registry)};
  to.sink.text("format", "debezium");
  to.sink.text("key_encoding", converters.key.encoding);
  to.sink.text("encoding", converters.value.encoding);
  to.sink.text("toast", "mark_only");
  if (!from.take_flag("tombstones.on.delete", true)) to.sink.flag("tombstones", false);
  to.debezium.flag("null_as_default", converters.value.null_as_default);
  translate_header_converter(from, to.debezium);
  translate_topics(from, to, prefix);
  translate_types(from, to.debezium);

  for (const std::string& transform : from.take_list("transforms")) {
    const std::string at = fmt::format("transforms.{}.", transform);
    const std::string type = from.take(at + "type").value_or("");
    if (type == "io.debezium.transforms.ExtractNewRecordState") {
      chain.unwrap(at);
      translate_unwrap(from, to, at);
    } else if (type == "io.debezium.transforms.outbox.EventRouter") {
      // The router sees every table, unless a predicate on the topic's name guards it.
      std::vector<std::string> routed = chain.route_outbox(at);
      if (routed.empty()) routed = tables.empty() ? std::vector<std::string>{"*.*"} : tables;
      translate_outbox(from, to, at, converters, routed);
    } else {
      chain.other(at, type);
    }
  }
  chain.finish();
}

}  // namespace tidemark::importing
