#include "cli/sink_settings.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/shape_settings.h"
#include "core/digest.h"
#include "core/name_settings.h"
#include "core/text.h"
#include "os/file.h"
#include "sinks/registry.h"

namespace tidemark {
namespace {

// The columns in the sink's topic and headers make one more rule, so that they are followed through
// renames as the others' are.
std::vector<ShapeRule> read_shape(const Setting* list, const SinkCapabilities& can) {
  std::vector<ShapeRule> rules;
  if (list != nullptr) {
    if (list->is_section())
      list->reject("is a section, and not a list of them", "write [[sinks.NAME.shape]]");
    for (const Setting& rule : list->list())
      rules.push_back(read_shape_rule(rule, can.mirrors_tables));
  }
  std::vector<std::string> routed = can.routing_columns;
  routed.insert(routed.end(), can.header_columns.begin(), can.header_columns.end());
  if (!routed.empty()) rules.push_back({.routed = std::move(routed)});
  return rules;
}

// So that a reload has a sink connect again with a certificate that was renewed in place.
std::string digest_of_named_files(const Setting& section) {
  std::string digests;
  for (const auto& [name, value] : section.leaves()) {
    const auto names_a_file = [&key = name](std::string_view end) { return key.ends_with(end); };
    if (std::ranges::none_of(std::array{"ca_file", "cert_file", "key_file", ".location"},
                             names_a_file))
      continue;
    std::error_code missing;
    if (std::filesystem::is_regular_file(value->scalar(), missing) &&
        ::access(value->scalar().c_str(), R_OK) == 0)
      digests += sha256(read_file(value->scalar()).value_or(""));
  }
  return digests;
}

SinkConfig read_sink(const Setting& section, const std::filesystem::path& state_dir) {
  SinkConfig sink{.name = section.key(), .sink = make_sink(section)};
  if (const auto* s = section.find("tables")) sink.tables = read_patterns(*s);
  if (const auto* s = section.find("shared")) {
    if (!sink.sink->capabilities().mirrors_tables)
      s->reject("has no use in a sink that keeps a log", "remove it");
    sink.shared = s->boolean();
  }
  section.read_flag("messages", sink.messages);
  section.read_flag("schema_events", sink.schema_events);
  if (const auto* format = section.find("format");
      sink.schema_events && (sink.sink->capabilities().mirrors_tables ||
                             (format != nullptr && format->string() != "json"))) {
    section.find("schema_events")->reject(R"(needs a log in format "json")", "remove it");
  }
  if (const auto* s = section.find("include_messages"))
    sink.include_messages = read_text_patterns(*s);
  if (const auto* s = section.find("exclude_messages"))
    sink.exclude_messages = read_text_patterns(*s);
  for (const auto& [table, name] : read_by_table(section.find("rename"))) {
    sink.rename[table] = name->nonempty_string();
  }
  sink.shape = read_shape(section.find("shape"), sink.sink->capabilities());
  sink.digest = section.digest() + digest_of_named_files(section);
  section.read_choice("on_reject", sink.sets_rows_aside, {"stop", "dead_letter"});
  sink.dead_letter_file =
      state_dir / fmt::format("dead-letters-{}.jsonl", percent_encode(sink.name));
  if (const auto* s = section.find("dead_letter_file")) {
    if (!sink.sets_rows_aside)
      s->reject("has no use here", R"(set on_reject = "dead_letter", or remove it)");
    sink.dead_letter_file = s->nonempty_string();
  }
  return sink;
}

}  // namespace

std::vector<SinkConfig> read_sinks(const Setting& sinks, const std::filesystem::path& state_dir) {
  std::vector<SinkConfig> result;
  std::map<std::string, std::string> destinations;
  for (const Setting& section : sinks.members()) {
    const SinkConfig& sink = result.emplace_back(read_sink(section, state_dir));
    if (std::ranges::count(result, sink.dead_letter_file, &SinkConfig::dead_letter_file) > 1) {
      section.reject("shares its dead_letter_file with another sink", "give each its own");
    }
    const auto [first, is_new] = destinations.emplace(sink.sink->destination(), sink.name);
    if (!is_new) {
      section.reject(fmt::format("is a duplicate destination: sink {} also writes to {}",
                                 first->second, first->first),
                     "give each sink a destination of its own");
    }
  }
  return result;
}

OutboxConfig read_outbox(const Setting& section) {
  section.allow_only({"tables", "message_prefix", "topic", "key", "id", "payload", "time",
                      "headers", "delete_rows"});
  OutboxConfig outbox;
  if (const auto* s = section.find("tables")) outbox.tables = read_patterns(*s);
  if (const auto* s = section.find("message_prefix")) outbox.message_prefix = s->string();
  if (outbox.tables.empty() && !outbox.message_prefix) {
    section.reject("names no source of events", R"(add tables = ["outbox"], or message_prefix)");
  }
  if (const auto* s = section.find("topic")) outbox.topic = TextTemplate::read(*s);
  if (const auto* s = section.find("key")) outbox.key = s->string();
  if (const auto* s = section.find("id")) outbox.id = s->string();
  section.read_text("payload", outbox.payload);
  section.read_text("time", outbox.time);
  section.read_flag("delete_rows", outbox.delete_rows);
  if (const auto* s = section.find("headers")) {
    for (const Setting& item : s->list()) {
      const std::string& text = item.nonempty_string();
      const auto colon = text.rfind(':');
      if (colon == 0 || text.ends_with(':'))
        item.reject("is not a header", "write FIELD or FIELD:HEADER");
      outbox.headers.emplace_back(text.substr(colon + 1), text.substr(0, colon));
    }
  }
  return outbox;
}

}  // namespace tidemark
