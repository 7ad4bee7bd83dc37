#include "sinks/records/record_settings.h"

#include <algorithm>

#include "core/name_settings.h"
#include "format/debezium/source_block.h"

namespace tidemark {
namespace {

using connect::Encoding;
using Format = RecordOptions::Format;

debezium::AddedField read_added_field(const Setting& item) {
  constexpr std::string_view kSource = "source.";
  const std::string& text = item.string();
  const auto colon = text.find(':');
  debezium::AddedField field{.member = text.substr(0, colon)};
  field.name = colon == std::string::npos ? "__" + field.member : text.substr(colon + 1);
  if (colon == std::string::npos) std::ranges::replace(field.name, '.', '_');
  const std::string& member = field.member;
  field.from_source = member != "op" && member != "ts_ms" && member != "ts_us" && member != "ts_ns";
  if (member.starts_with(kSource)) field.member.erase(0, kSource.size());
  const auto is_in_source = [&](Dialect dialect) {
    return std::ranges::count(debezium::source_schema(dialect).fields, member,
                              &connect::Field::name) > 0;
  };
  if (field.name.empty() ||
      (field.from_source && !is_in_source(Dialect::Postgres) && !is_in_source(Dialect::MySql))) {
    item.reject("names no field of the envelope",
                "write op, ts_ms or a field of source, such as source.lsn or table:NEW_NAME");
  }
  return field;
}

const Setting::List& sections_in(const Setting& list) {
  if (list.is_section())
    list.reject("is a section, and not a list of them", "write it in [[double brackets]]");
  return list.list();
}

debezium::Edit read_edit(const Setting& section) {
  using Action = debezium::Edit::Action;
  constexpr std::array kActions{"rename", "insert", "extract", "key_from"};
  section.allow_only({"tables", "of", "rename", "insert", "value", "type", "extract", "key_from"});
  const auto is_given = [&](const char* key) { return section.find(key) != nullptr; };
  if (std::ranges::count_if(kActions, is_given) != 1)
    section.reject("does not say one thing to do",
                   "give it one of rename, insert, extract and key_from");
  const auto* const action = std::ranges::find_if(kActions, is_given);
  const Setting& what = *section.find(*action);
  debezium::Edit edit{.action = static_cast<Action>(action - kActions.begin())};
  if (const auto* s = section.find("tables")) edit.tables = read_patterns(*s);
  section.read_choice("of", edit.is_of_key, {"value", "key"});
  section.read_choice("type", edit.inserted, {"text", "required_text", "int32", "timestamp"});
  if (const auto* s = section.find("value"); s != nullptr && !s->string().empty())
    edit.value = TextTemplate::read(*s, {"prefix", "database", "schema", "table", "topic"});
  if (edit.action == Action::Rename) {
    for (const Setting& field : what.members())
      edit.new_names[field.key()] = field.nonempty_string();
  } else if (edit.action == Action::KeyFrom) {
    for (const Setting& field : what.list()) edit.fields.push_back(field.nonempty_string());
  } else {
    edit.fields = {what.nonempty_string()};
  }
  return edit;
}

Reroute read_reroute(const Setting& section, const RecordOptions& options) {
  section.allow_only({"match", "to", "when", "schemas", "key_field", "key_match", "key_to"});
  const auto regex = [&](std::string_view key) {
    const Setting* const s = section.find(key);
    return s == nullptr ? std::nullopt : std::optional{read_regex(s->string(), *s)};
  };
  const std::optional<Regex> match = regex("match");
  if (!match || section.find("to") == nullptr)
    section.reject("lacks match or to", R"(write match = '/shop\.public\.(.*)/' and to = "$1")");
  if (options.topic.uses_columns())
    section.reject("cannot go with {row.COLUMN} in the topic",
                   "remove it, and write the whole name in topic");
  Reroute reroute{.match = *match, .when = regex("when"), .key_match = regex("key_match")};
  section.read_text("to", reroute.to);
  section.read_choice("schemas", reroute.schemas, {"none", "key", "all"});
  section.read_text("key_field", reroute.key_field);
  section.read_text("key_to", reroute.key_to);
  if (!reroute.key_field.empty() && !options.is_debeziums())
    section.reject("has a key_field, which this format has no place for",
                   R"(set format = "debezium" or "row", or remove it)");
  return reroute;
}

void read_debezium(const Setting& section, debezium::Options& options) {
  section.allow_only({"decimals",
                      "times",
                      "binaries",
                      "intervals",
                      "hstores",
                      "money_digits",
                      "unsigned_bigints",
                      "unknown_types",
                      "unconvertible",
                      "null_as_default",
                      "placeholder",
                      "schema_names",
                      "field_names",
                      "context_headers",
                      "header_encoding",
                      "heartbeat",
                      "deletes",
                      "allow_keyless",
                      "add_fields",
                      "add_headers",
                      "edit",
                      "encode_outbox_key",
                      "encode_outbox_payload",
                      "empty_outbox_payload_deletes"});
  section.read_choice("decimals", options.decimals, {"precise", "double", "string"});
  section.read_choice("times", options.times,
                      {"adaptive", "adaptive_time_microseconds", "microseconds", "nanoseconds",
                       "connect", "isostring"});
  section.read_choice("binaries", options.binaries, {"bytes", "base64", "base64-url-safe", "hex"});
  section.read_choice("intervals", options.intervals, {"numeric", "string"});
  section.read_choice("unsigned_bigints", options.has_precise_unsigned, {"long", "precise"});
  section.read_choice("hstores", options.hstores, {"json", "map"});
  section.read_choice("unknown_types", options.unknown_types, {"text", "bytes", "drop"});
  section.read_choice("unconvertible", options.unconvertible, {"stop", "null"});
  section.read_choice("schema_names", options.schema_names, {"none", "avro", "avro_unicode"});
  section.read_choice("field_names", options.field_names, {"none", "avro", "avro_unicode"});
  section.read_choice("deletes", options.deletes, {"tombstone", "rewrite", "drop", "encoded_null"});
  section.read_choice("header_encoding", options.header_encoding,
                      {"text", "json", "json_with_schema"});
  section.read_text("placeholder", options.placeholder);
  section.read_flag("null_as_default", options.null_as_default);
  section.read_flag("context_headers", options.context_headers);
  section.read_flag("allow_keyless", options.allow_keyless);
  section.read_flag("encode_outbox_key", options.encode_outbox_key);
  section.read_flag("encode_outbox_payload", options.encode_outbox_payload);
  section.read_flag("empty_outbox_payload_deletes", options.empty_outbox_payload_deletes);
  if (const auto* s = section.find("money_digits")) {
    options.money_digits = static_cast<int>(s->count(0, 10));
  }
  if (const auto* s = section.find("heartbeat")) {
    options.heartbeat = s->duration(std::chrono::milliseconds{1});
  }
  if (const auto* s = section.find("add_fields")) {
    for (const Setting& item : s->list()) options.add_fields.push_back(read_added_field(item));
  }
  if (const auto* s = section.find("add_headers")) {
    for (const Setting& item : s->list()) options.add_headers.push_back(read_added_field(item));
  }
  if (const auto* s = section.find("edit")) {
    for (const Setting& item : sections_in(*s)) options.edits.push_back(read_edit(item));
  }
}

TextTemplate read_row_template(const Setting& setting) {
  return TextTemplate::read(setting,
                            {"prefix", "database", "schema", "table", TextTemplate::kAnyColumn});
}

void read_topics(const Setting& section, RecordOptions& options) {
  section.read_text("topic_prefix", options.topic_prefix);
  if (section.find("topic") != nullptr && section.find("routing_key") != nullptr)
    section.reject("has both topic and routing_key, which are one thing", "remove topic");
  for (const char* const key : {"topic", "routing_key"}) {
    if (const auto* s = section.find(key)) options.topic = read_row_template(*s);
  }
  if (const auto* s = section.find("max_routes")) options.max_routes = s->count(1, 100'000);
  section.read_flag("routes_share_keys", options.routes_share_keys);
  if (const auto* s = section.find("reroute")) {
    for (const Setting& item : sections_in(*s))
      options.reroutes.push_back(read_reroute(item, options));
  }
  for (const auto& [key, form] : {std::pair{"transaction_topic", &options.transaction_topic},
                                  {"message_topic", &options.message_topic},
                                  {"heartbeat_topic", &options.heartbeat_topic}}) {
    if (const auto* s = section.find(key)) *form = TextTemplate::read(*s, {"prefix", "database"});
  }
}

void read_encodings(const Setting& section, RecordOptions& options) {
  const std::vector<std::string_view> words{"json", "json_with_schema", "avro", "string"};
  section.read_choice("encoding", options.value_encoding, words);
  options.key_encoding = options.value_encoding;
  section.read_choice("key_encoding", options.key_encoding, words);
  const bool uses_avro =
      options.key_encoding == Encoding::Avro || options.value_encoding == Encoding::Avro;
  if (uses_avro != (section.find("registry") != nullptr)) {
    section.reject(uses_avro ? "uses Avro, and has no registry" : "has a registry, and no Avro",
                   R"(set both encoding = "avro" and registry = { url = "http://HOST:8081" })");
  }
  if (uses_avro)
    options.debezium.schema_names = options.debezium.field_names = debezium::Names::Avro;
}

}  // namespace

RecordOptions read_record_options(const Setting& section) {
  RecordOptions options;
  section.read_choice("format", options.format, {"json", "debezium", "row", "keys"});
  for (const char* const key : {"encoding", "key_encoding", "registry", "debezium"}) {
    if (const Setting* const s = section.find(key); s != nullptr && !options.is_debeziums()) {
      s->reject("does not apply to this format",
                R"(set format = "debezium" or "row", or remove it)");
    }
  }
  // A row is all that its reader keeps, so a placeholder in it would replace the value for good.
  if (options.format == Format::Unwrapped) options.toast = RecordOptions::Toast::Read;
  read_topics(section, options);
  read_encodings(section, options);
  section.read_flag("transaction_events", options.transaction_events);
  section.read_flag("tombstones", options.tombstones);
  section.read_choice("truncates", options.truncates, {"all_partitions", "once", "skip"});
  section.read_choice("toast", options.toast, {"mark", "read", "mark_only"});
  if (const auto* s = section.find("debezium")) read_debezium(*s, options.debezium);
  return options;
}

void read_record_headers(const Setting& section, RecordOptions& options) {
  // AMQP's limit, and the strictest.
  constexpr std::size_t kLongestName = 128;
  const Setting* const headers = section.find("headers");
  if (headers == nullptr) return;
  for (const auto& [name, value] : headers->leaves()) {
    if (name.empty() || name.size() > kLongestName)
      value->reject("is no name for a header", "use 1 to 128 bytes");
    options.headers.emplace_back(name, read_row_template(*value));
  }
}

}  // namespace tidemark
