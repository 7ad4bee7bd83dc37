// Which server, slot, tables, columns and operations.

#include <fmt/core.h>

#include <algorithm>

#include "cli/import/import.h"
#include "core/error.h"
#include "core/numbers.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

// Debezium 1 called them whitelist and blacklist.
std::vector<std::string> take_regexes(Translation& from, const std::string& what, bool include) {
  std::vector<std::string> regexes;
  for (const std::string& name : {what + (include ? ".include.list" : ".exclude.list"),
                                  what + (include ? ".whitelist" : ".blacklist")}) {
    for (const std::string& item : from.take_list(name)) regexes.push_back(regex_from(item, name));
    // Beside the new name, the old one lets nothing more through.
    if (include && !regexes.empty()) break;
  }
  return regexes;
}

std::string connection_string(Translation& from) {
  std::vector<std::string> parts;
  for (const auto& [property, keyword] : {std::pair{"hostname", "host"},
                                          {"port", "port"},
                                          {"dbname", "dbname"},
                                          {"user", "user"},
                                          {"password", "password"},
                                          {"sslmode", "sslmode"},
                                          {"sslrootcert", "sslrootcert"},
                                          {"sslcert", "sslcert"},
                                          {"sslkey", "sslkey"},
                                          {"sslpassword", "sslpassword"}}) {
    const auto value = from.take(fmt::format("database.{}", property));
    if (!value) continue;
    std::string escaped;
    for (const char c : *value) (escaped += c == '\\' || c == '\'' ? "\\" : "") += c;
    const bool is_plain = escaped.find_first_of(" \t\r\n\\") == std::string::npos;
    parts.push_back(is_plain ? fmt::format("{}={}", keyword, escaped)
                             : fmt::format("{}='{}'", keyword, escaped));
  }
  return join(parts, " ");
}

void translate_keys(Translation& from) {
  const std::string name = "message.key.columns";
  for (const std::string& entry : split_list(from.take(name).value_or(""), ';')) {
    const auto colon = entry.rfind(':');
    if (colon == std::string::npos) {
      throw UsageError{name + " has an entry without a colon", "write schema.table:column,column"};
    }
    std::vector<std::string> key;
    for (const std::string& column : split_list(entry.substr(colon + 1))) {
      key.push_back(fmt::format("/.*\\.{}/", embedded(regex_from(column, name))));
    }
    Section& rule = from.section("[[sinks.{}.shape]]");
    rule.list("tables", {regex_from(entry.substr(0, colon), name)});
    rule.list("key", key);
  }
}

// A mask that cannot be matched must still hide its column.
void translate_masks(Translation& from) {
  constexpr std::string_view kStars = "column.mask.with.";
  std::vector<std::string> names = from.names_under("column.mask.");
  std::ranges::copy(from.names_under("column.truncate.to."), std::back_inserter(names));
  for (const std::string& name : names) {
    const std::vector<std::string_view> words = split(name, '.');
    const auto stars = name.starts_with(kStars) && words.size() > 3
                           ? parse_integer<std::uint16_t>(words[3])
                           : std::nullopt;
    const std::string mask =
        stars ? fmt::format("{{ constant = \"{}\" }}", std::string(*stars, '*')) : "\"null\"";
    std::vector<std::string> members;
    for (const std::string& column : from.take_list(name)) {
      members.push_back(
          fmt::format("{} = {}", toml_string(regex_from(column, "a column mask")), mask));
    }
    from.section("[[sinks.{}.shape]]").toml("mask", fmt::format("{{ {} }}", join(members)));
    // The rest of a hash's name is its salt.
    if (!stars)
      from.report(name.substr(0, name.find(".with.salt.")),
                  "no equivalent; its columns are set to null");
  }
}

void translate_operations(Translation& from, Section& sink) {
  const std::string letters = from.take("skipped.operations").value_or("t");
  require_plain_value(letters, "skipped.operations");
  const std::vector<std::string> skipped = split_list(ascii_lower(letters));
  const auto skips = [&](const char* letter) { return std::ranges::count(skipped, letter) > 0; };
  sink.text("truncates", skips("t") ? "skip" : "once");
  if (!skips("c") && !skips("u") && !skips("d")) return;
  std::vector<std::string> kept{"read", "truncate"};
  for (const auto& [letter, operation] :
       {std::pair{"c", "insert"}, {"u", "update"}, {"d", "delete"}}) {
    if (!skips(letter)) kept.emplace_back(operation);
  }
  from.section("[[sinks.{}.shape]]").list("operations", kept);
}

}  // namespace

std::string embedded(std::string_view regex) {
  std::string text;
  for (std::size_t i = 1; i + 1 < regex.size(); ++i) {
    const char before = regex[i - 1];
    const bool is_anchor = (regex[i] == '^' && before != '[') || regex[i] == '$';
    if (!is_anchor || before == '\\') text += regex[i];
  }
  return fmt::format("(?:{})", text);
}

std::vector<std::string> translate_tables(Translation& from, Section& source,
                                          const std::string& container) {
  std::vector<std::string> tables = take_regexes(from, "table", true);
  std::vector<std::string> excluded = take_regexes(from, "table", false);
  std::vector<std::string> schemas = take_regexes(from, container, true);
  std::ranges::transform(schemas, schemas.begin(), embedded);
  if (!schemas.empty() && tables.empty()) {
    for (const std::string& schema : schemas) tables.push_back(fmt::format("/{}\\..*/", schema));
  } else if (!schemas.empty()) {
    excluded.push_back(fmt::format("/(?!(?:{})\\.).*/", join(schemas, "|")));
  }
  for (const std::string& schema : take_regexes(from, container, false)) {
    excluded.push_back(fmt::format("/{}\\..*/", embedded(schema)));
  }
  if (container == "schema") excluded.emplace_back("*.spatial_ref_sys");
  source.list("tables", tables);
  source.list("exclude_tables", excluded);
  return tables;
}

bool translate_snapshot(Translation& from, Section& source) {
  const auto mode = from.take_choice("snapshot.mode",
                                     {"initial", "when_needed", "no_data", "schema_only", "never"});
  const bool loads = mode != "no_data" && mode != "schema_only" && mode != "never";
  source.text("snapshot", loads ? "with_new_slot" : "never");
  if (mode == "when_needed") source.text("on_gap", "reload");
  source.toml("load_workers", std::to_string(std::clamp(
                                  from.take_number("snapshot.max.threads").value_or(1), 1L, 64L)));
  return loads;
}

std::vector<std::string> translate_source(Translation& from, Section& source) {
  source.text("url", connection_string(from));
  source.text("slot", from.take("slot.name").value_or("debezium"));
  source.text("publication", from.take("publication.name").value_or("dbz_publication"));
  if (from.take("plugin.name") != "pgoutput") {
    from.report("plugin.name",
                "only a pgoutput slot can be taken over; see docs/reference/debezium.md");
  }
  // An existing publication is used as it is, and a missing one is made for the listed tables.
  from.take_choice("publication.autocreate.mode",
                   {"all_tables", "filtered", "disabled", "no_tables"});
  if (from.take_flag("slot.failover", false)) source.flag("failover", true);
  from.take_choice("slot.drop.on.stop", {"false"});
  if (!from.take_flag("publish.via.partition.root", false))
    source.text("partition_names", "published");

  translate_snapshot(from, source);
  return translate_tables(from, source, "schema");
}

void translate_columns(Translation& from, Sections to) {
  const std::vector<std::string> included = take_regexes(from, "column", true);
  const std::vector<std::string> excluded = take_regexes(from, "column", false);
  if (!included.empty() || !excluded.empty()) {
    Section& rule = from.section("[[sinks.{}.shape]]");
    rule.list("include", included);
    rule.list("exclude", excluded);
    rule.flag("exclude_keeps_key", true);
  }
  translate_keys(from);
  translate_masks(from);
  translate_operations(from, to.sink);
  to.sink.list("include_messages", take_regexes(from, "message.prefix", true));
  to.sink.list("exclude_messages", take_regexes(from, "message.prefix", false));
}

}  // namespace tidemark::importing
