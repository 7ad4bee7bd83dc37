#include "cli/import/transforms.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <utility>

#include "cli/import/import.h"
#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

using namespace std::string_view_literals;
using Names = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view name, Names names) { return std::ranges::count(names, name) > 0; }

bool starts_with_any(std::string_view text, Names starts) {
  return std::ranges::any_of(starts, [text](auto start) { return text.starts_with(start); });
}

[[noreturn]] void refuse_property(std::string_view property, std::string_view why) {
  throw UsageError{
      fmt::format("{} {}, so the config could show what the connector hides", one_line(property),
                  why),
      "import a copy of the connector without it, and hide the same by hand, with a shape rule "
      "(docs/reference/shaping.md), where (docs/reference/expressions.md), exclude_tables or "
      "row_filters"};
}

[[noreturn]] void refuse_transform(std::string_view at, std::string_view why) {
  refuse_property(at.substr(0, at.size() - 1), why);
}

// Without its package and its $Key or $Value. Empty unless it is Kafka's or Debezium's own.
std::string_view standard_class(std::string_view type) {
  if (!starts_with_any(type, {"org.apache.kafka.connect.transforms.", "io.debezium.transforms."}))
    return {};
  type = type.substr(0, type.find('$'));
  return type.substr(type.rfind('.') + 1);
}

// Java escapes a dollar sign with a backslash, and we by doubling it.
std::string in_our_replacement(std::string_view java) {
  std::string ours;
  for (std::size_t i = 0; i < java.size(); ++i) {
    const bool is_escape = java[i] == '\\' && i + 1 < java.size();
    if (is_escape) ++i;
    if (is_escape && java[i] == '$') ours += '$';
    ours += java[i];
  }
  return ours;
}

// Gives each character of a regular expression that is neither escaped nor in a class, with the
// number of groups around it.
template <typename Visit>
void visit_plain_characters(std::string_view regex, Visit visit) {
  int depth = 0;
  bool in_class = false;
  for (std::size_t i = 0; i < regex.size(); ++i) {
    const char c = regex[i];
    if (c == '\\') {
      ++i;
    } else if (in_class || c == '[') {
      in_class = c != ']';
    } else {
      depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
      visit(i, depth);
    }
  }
}

std::vector<std::string_view> alternatives_of(std::string_view regex) {
  std::vector<std::string_view> found;
  std::size_t start = 0;
  visit_plain_characters(regex, [&](std::size_t at, int depth) {
    if (regex[at] != '|' || depth > 0) return;
    found.push_back(regex.substr(start, at - start));
    start = at + 1;
  });
  found.push_back(regex.substr(start));
  return found;
}

// Debezium writes an underscore for each character of a name that a topic or a field cannot have.
std::string with_any_replaced(std::string_view regex, std::string_view replaced) {
  std::string widened;
  std::size_t start = 0;
  visit_plain_characters(regex, [&](std::size_t at, int /*depth*/) {
    if (regex[at] != '_') return;
    widened += fmt::format("{}(?:{}{{1,4}})", regex.substr(start, at - start), replaced);
    start = at + 1;
  });
  return widened += regex.substr(start);
}

// What a pattern for PREFIX.schema.table asks of schema.table, if that can be told.
std::optional<std::string> without_topic_prefix(std::string_view pattern, std::string_view prefix) {
  const auto strip = [&](std::string_view start) {
    const bool found = pattern.starts_with(start);
    if (found) pattern.remove_prefix(start.size());
    return found;
  };
  const auto strip_dot = [&] { return strip("\\.") || strip("[.]") || strip("."); };
  const auto is_repeated = [&] { return pattern.find_first_of("*+?{") == 0; };
  strip("^");
  if (strip(literal_in_regex(prefix)) || strip(prefix)) {
    if (pattern == ".*") return ".*";
    return strip_dot() && !is_repeated() ? std::optional{std::string{pattern}} : std::nullopt;
  }
  if (!strip(".*") && !strip(".+")) return std::nullopt;
  if (pattern.empty()) return ".*";
  const std::string_view any = pattern.starts_with('.') ? "(?:.*.)?" : R"((?:.*\.)?)";
  const bool had_dot = strip_dot();
  // What follows must start with a word that cannot lie in the prefix.
  std::size_t size = 0;
  while (size < pattern.size() && std::isalnum(static_cast<unsigned char>(pattern[size])) != 0)
    ++size;
  if (size > 0 && pattern.find_first_of("*?{", size) == size) --size;
  const std::string_view word = pattern.substr(0, size);
  if (prefix.find(word) != std::string_view::npos) return std::nullopt;
  return fmt::format("{}{}", had_dot ? any : ".*", pattern);
}

}  // namespace

std::string literal_in_regex(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view{R"(\^$.|?*+()[]{})"}.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

TransformChain::TransformChain(Translation& from, std::string topic_prefix)
    : from_{from},
      prefix_{std::move(topic_prefix)},
      field_names_{ascii_lower(from.peek("field.name.adjustment.mode").value_or("none"))},
      topics_name_tables_{from.peek("topic.delimiter").value_or(".") == "." &&
                          from.peek("topic.naming.strategy")
                                  .value_or("io.debezium.schema.SchemaTopicNamingStrategy") ==
                              "io.debezium.schema.SchemaTopicNamingStrategy"} {
  // As Debezium 1 spelled it.
  if (ascii_lower(from.peek("sanitize.field.names").value_or("")) == "true") field_names_ = "avro";
}

void TransformChain::unwrap(const std::string& at) {
  if (from_.peek(at + "drop.fields.header.name"))
    refuse_property(at + "drop.fields.header.name", "drops fields, and has no equivalent");
  is_unwrapped_ = true;
  if (from_.peek(at + "route.by.field")) topics_name_tables_ = false;
}

std::vector<std::string> TransformChain::route_outbox(const std::string& at) {
  if (!routed_outbox_.empty()) refuse_transform(at, "is a second outbox router");
  routed_outbox_ = at;
  return take_predicate(at, false);
}

bool TransformChain::translate(const std::string& at, std::string_view name, bool is_of_key) {
  if (name == "MaskField" && !is_of_key) {
    mask_fields(at);
  } else if (name == "ReplaceField") {
    is_of_key ? refuse_hiding_in_key(at) : replace_fields(at);
    rename_fields(at, is_of_key);
  } else if (name == "InsertField") {
    insert_fields(at, is_of_key);
  } else if (name == "ExtractField") {
    extract_field(at, is_of_key);
  } else if (name == "ValueToKey") {
    if (!is_unwrapped_ || !fields_are_columns_)
      refuse_transform(at, "makes a key of fields that are no columns");
    key_fields_ = from_.take_list(at + "fields");
    add_edit(at, false).list("key_from", key_fields_);
  } else if (is_one_of(name, {"RegexRouter", "ByLogicalTableRouter", "ToLogicalTopicRouter"})) {
    reroute(at, name != "RegexRouter");
  } else {
    return false;
  }
  return true;
}

void TransformChain::other(const std::string& at, const std::string& type) {
  const std::string_view name = standard_class(type);
  const bool is_of_key = type.ends_with("$Key");
  if (translate(at, name, is_of_key)) return;
  if (name == "TimestampRouter") {
    topics_name_tables_ = false;
  } else if (is_one_of(name, {"Flatten", "HoistField"})) {
    fields_are_columns_ = fields_are_columns_ && is_of_key;
  } else if (!is_one_of(
                 name, {"InsertHeader", "SetSchemaMetadata", "HeaderToValue", "PartitionRouting",
                        "TimezoneConverter", "ActivateTracingSpan", "ExtractChangedRecordState"})) {
    refuse_transform(at, name.empty()
                             ? "is a transform that Tidemark does not know"
                             : "may drop or alter fields or records, and has no equivalent");
  }
  from_.report(at + "type", "no equivalent, so records will differ");
}

void TransformChain::finish() const {
  if (!hid_fields_.empty() && !routed_outbox_.empty())
    refuse_transform(hid_fields_, "may hide fields of an outbox's events, which no rule can");
  if (!edited_.empty() && !routed_outbox_.empty())
    from_.report(edited_ + "type", "it is not applied to an outbox's events");
}

void TransformChain::mask_fields(const std::string& at) {
  const auto replacement = from_.take(at + "replacement");
  const std::string mask =
      replacement ? fmt::format("{{ replace = {} }}", toml_string(*replacement)) : "\"blank\"";
  std::vector<std::string> members;
  for (const std::string& field : take_fields(at, "fields"))
    members.push_back(fmt::format("{} = {}", toml_string(hidden_column(at, field)), mask));
  if (members.empty()) refuse_transform(at, "names no fields");
  add_rule(at).toml("mask", fmt::format("{{ {} }}", join(members)));
  if (!is_unwrapped_)
    from_.report(at + "type",
                 "Debezium's envelope hid its fields from it, and here they are masked");
}

void TransformChain::replace_fields(const std::string& at) {
  std::vector<std::string> excluded;
  for (const char* const option : {"exclude", "blacklist"}) {
    for (const std::string& field : take_fields(at, option))
      excluded.push_back(hidden_column(at, field));
  }
  std::vector<std::string> included;
  for (const char* const option : {"include", "whitelist"}) {
    // A column that differs only in case is another field.
    for (const std::string& field : take_fields(at, option))
      included.push_back(fmt::format(R"(/[^.]*\.[^.]*\.(?-i:{})/)", literal_in_regex(field)));
    if (included.empty()) continue;
    if (!is_unwrapped_) refuse_transform(at, "keeps only parts of Debezium's envelope");
    break;
  }
  if (!included.empty() || !excluded.empty()) {
    Section& rule = add_rule(at);
    rule.list("include", included);
    rule.list("exclude", excluded);
    rule.flag("exclude_keeps_key", true);
  }
}

void TransformChain::refuse_hiding_in_key(const std::string& at) const {
  for (const char* const option : {"exclude", "blacklist", "include", "whitelist"}) {
    if (from_.peek(at + option))
      refuse_transform(at, "hides fields of the key, and has no equivalent");
  }
}

void TransformChain::rename_fields(const std::string& at, bool is_of_key) {
  std::vector<std::string> members;
  for (const std::string& pair : from_.take_list(at + "renames")) {
    const std::vector<std::string> names = split_list(pair, ':');
    if (names.size() != 2)
      throw UsageError{one_line(at) + "renames has an item that is no pair", "write OLD:NEW"};
    members.push_back(fmt::format("{} = {}", toml_string(names[0]), toml_string(names[1])));
    if (!is_of_key) renamed_.insert(renamed_.end(), names.begin(), names.end());
  }
  if (!members.empty())
    add_edit(at, is_of_key).toml("rename", fmt::format("{{ {} }}", join(members)));
}

// A source's record has no partition or timestamp yet, so Connect leaves those fields null.
void TransformChain::insert_fields(const std::string& at, bool is_of_key) {
  for (const auto& [kind, type] : {std::pair{"topic", "text"},
                                   {"partition", "int32"},
                                   {"timestamp", "timestamp"},
                                   {"static", "text"}}) {
    std::string name = from_.take(fmt::format("{}{}.field", at, kind)).value_or("");
    const bool is_required = name.ends_with('!') && type == "text"sv;
    if (name.ends_with('!') || name.ends_with('?')) name.pop_back();
    if (name.empty()) continue;
    Section& edit = add_edit(at, is_of_key);
    edit.text("insert", name);
    edit.text("type", is_required ? "required_text" : type);
    if (!is_of_key) renamed_.push_back(name);
    if (kind == "static"sv) {
      const std::string value = from_.take(at + "static.value").value_or("");
      edit.text("value", value.starts_with("${") ? value : literal_in_template(value));
    } else if (kind == "topic"sv) {
      edit.text("value", "{topic}");
      topic_fields_.push_back(&edit);
    }
  }
}

void TransformChain::extract_field(const std::string& at, bool is_of_key) {
  const std::string field = from_.take(at + "field").value_or("");
  if (field.empty() || field.find('.') != std::string::npos ||
      (!is_of_key && (!fields_are_columns_ || (!is_unwrapped_ && field != "after"))))
    refuse_transform(at, "keeps only a field that is nested or no column");
  add_edit(at, is_of_key).text("extract", field);
  if (is_of_key) return;
  hid_fields_ = at;
  fields_are_columns_ = false;
}

Section& TransformChain::add_edit(const std::string& at, bool is_of_key) {
  edited_ = at;
  if (!edited_tables_.contains(at)) edited_tables_[at] = take_predicate(at, true);
  Section& edit = from_.section("[[sinks.{}.debezium.edit]]");
  edit.list("tables", edited_tables_.at(at));
  if (is_of_key) edit.text("of", "key");
  return edit;
}

void TransformChain::reroute(const std::string& at, bool is_logical) {
  // Unlike Debezium's lists, routers tell case.
  const auto take_regex = [&](const std::string& property, std::string_view form) {
    const std::string java = from_.read(property).value_or("");
    if (java.empty()) throw UsageError{one_line(property) + " is missing", "add it"};
    return regex_from(fmt::format(fmt::runtime(form), java), property);
  };
  const std::string own = at + (is_logical ? "topic." : "");
  Section& route = from_.section("[[sinks.{}.reroute]]");
  route.text("match", take_regex(own + "regex", "(?-i:{})"));
  route.text("to", in_our_replacement(from_.take(own + "replacement").value_or("$0")));
  const bool negates = from_.take_flag(at + "negate", false);
  if (const auto predicate = from_.take(at + "predicate")) {
    const std::string its = fmt::format("predicates.{}.", *predicate);
    from_.read("predicates");
    if (standard_class(from_.read(its + "type").value_or("")) != "TopicNameMatches")
      refuse_property(at + "predicate", "picks records in a way that no topic's name can");
    route.text("when", take_regex(its + "pattern", negates ? "(?!(?-i:{})$).*" : "(?-i:{})"));
  }
  if (is_logical) {
    route.text("schemas", is_unwrapped_ ? "key" : "all");
    const std::string field =
        from_.take(at + "key.field.name").value_or("__dbz__physicalTableIdentifier");
    if (from_.take_flag(at + "key.enforce.uniqueness", true)) route.text("key_field", field);
    if (const auto replacement = from_.take(at + "key.field.replacement")) {
      route.text("key_match", take_regex(at + "key.field.regex", "(?-i:{})"));
      route.text("key_to", in_our_replacement(*replacement));
    }
  }
  for (Section* const edit : std::exchange(topic_fields_, {})) {
    if (topics_name_tables_) {
      edit->text("value", "{prefix}.{schema}.{table}");
    } else {
      from_.report(at + "type", "a topic that was inserted before it is named as it is in the end");
    }
  }
  topics_name_tables_ = false;
}

std::vector<std::string> TransformChain::take_fields(const std::string& at,
                                                     const std::string& option) {
  std::vector<std::string> fields = from_.take_list(at + option);
  for (auto field = fields.begin(); field != fields.end(); ++field) {
    require_plain_value(*field, at + option);
    if (!fields_are_columns_ || field->find('.') != std::string::npos ||
        std::ranges::count(renamed_, *field) > 0 ||
        (!is_unwrapped_ && is_one_of(*field, {"before", "after", "source", "op", "ts_ms", "ts_us",
                                              "ts_ns", "transaction", "message"}))) {
      refuse_property(at + option, "names a field that is nested, renamed or no column");
    }
    if (std::find(fields.begin(), field, *field) != field) field = fields.erase(field) - 1;
  }
  return fields;
}

std::string TransformChain::hidden_column(const std::string& at, const std::string& field) const {
  if (field.starts_with("__")) refuse_transform(at, "hides a field that a transform added");
  if (std::ranges::count(key_fields_, field) > 0)
    refuse_transform(at, "hides a field that ValueToKey has put in the key");
  std::string name = literal_in_regex(field);
  if (field_names_ != "none" && field.find('_') != std::string::npos) {
    if (field_names_ != "avro" || (field.size() > 1 && field[0] == '_' && is_digit(field[1])))
      refuse_transform(at, "names a field whose column cannot be told from its adjusted name");
    name = with_any_replaced(name, "[^a-z0-9]");
  }
  return fmt::format(R"(/.*\.{}/)", name);
}

Section& TransformChain::add_rule(const std::string& at) {
  hid_fields_ = at;
  const std::vector<std::string>& tables = edited_tables_[at] = take_predicate(at, true);
  Section& rule = from_.section("[[sinks.{}.shape]]");
  rule.list("tables", tables);
  return rule;
}

// The tables whose topics the transform's predicate picks. Empty means all.
std::vector<std::string> TransformChain::take_predicate(const std::string& at, bool widens) {
  const bool negates = from_.take_flag(at + "negate", false);
  const auto predicate = from_.take(at + "predicate");
  if (!predicate) return {};
  const std::string own = fmt::format("predicates.{}.", *predicate);
  const std::string type = from_.read(own + "type").value_or("");
  from_.read("predicates");
  if (standard_class(type) == "RecordIsTombstone" && negates) return {};
  const auto refuse = [&] {
    refuse_property(at + "predicate", "picks records in a way that no list of tables can");
  };
  const auto pattern = from_.read(own + "pattern");
  if (standard_class(type) != "TopicNameMatches" || !pattern || !topics_name_tables_) refuse();
  const std::string topics = pattern.value_or("");
  regex_from(topics, own + "pattern");
  std::vector<std::string> tables;
  for (const std::string_view alternative : alternatives_of(topics)) {
    if (const auto table = without_topic_prefix(alternative, prefix_)) {
      tables.push_back(widens && !negates ? with_any_replaced(*table, "[^a-z0-9.-]") : *table);
    } else if (!negates || !alternative.starts_with("__debezium")) {
      refuse();
    }
  }
  if (tables.empty()) return {};
  const std::string any = join(tables, "|");
  return {regex_from(negates ? fmt::format("(?!(?-i:{})$).*", any) : any, own + "pattern")};
}

void refuse_hiding_properties(const Translation& from) {
  const std::string mode = ascii_lower(from.peek("snapshot.mode").value_or(""));
  const bool loads = !is_one_of(mode, {"never", "no_data", "schema_only"});
  for (const std::string& name : from.names_under("")) {
    const std::string value = from.peek(name).value_or("");
    if (value.empty()) continue;
    const auto names_only = [&](Names packages) {
      return std::ranges::all_of(split_list(value), [&](const std::string& type) {
        return starts_with_any(type, packages);
      });
    };
    if (loads &&
        (is_one_of(name, {"snapshot.select.statement.overrides", "snapshot.include.collection.list",
                          "snapshot.query.mode.custom.name"}) ||
         (name == "snapshot.mode" && is_one_of(mode, {"custom", "configuration_based"})))) {
      refuse_property(name, "keeps rows or columns out of the snapshot, and has no equivalent");
    }
    if (name == "slot.stream.params" && value.find("tables") != std::string::npos)
      refuse_property(name, "has another plug-in choose the tables");
    bool is_unknown_code =
        name == "converters" || name.find(".converter.rule.") != std::string::npos;
    if (name == "post.processors") {
      is_unknown_code = std::ranges::any_of(split_list(value), [&](const std::string& processor) {
        const std::string key = processor + ".type";
        return !from.peek("post.processors." + key)
                    .value_or(from.peek(key).value_or(""))
                    .starts_with("io.debezium.processors.reselect.");
      });
    } else if (name == "key.converter" || name == "value.converter") {
      is_unknown_code = !names_only({"org.apache.kafka.", "io.confluent.connect.", "io.debezium.",
                                     "io.apicurio.", "com.amazonaws.services.schemaregistry."});
    } else if (name.starts_with("producer.") &&
               (name.ends_with(".interceptor.classes") || name.ends_with(".serializer"))) {
      is_unknown_code = !names_only({"org.apache.kafka.", "io.confluent.monitoring.",
                                     "io.opentelemetry.", "io.opentracing.", "io.debezium."});
    }
    if (is_unknown_code) refuse_property(name, "runs code that may mask or encrypt values");
  }
}

}  // namespace tidemark::importing
