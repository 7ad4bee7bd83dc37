#include "cli/import/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/import/transforms.h"
#include "core/error.h"
#include "core/numbers.h"
#include "core/regex.h"
#include "core/text.h"

namespace tidemark::importing {
namespace {

std::string pipeline_name(std::string_view connector_name) {
  constexpr std::size_t kLongest = 54;
  std::string name = ascii_lower(connector_name).substr(0, kLongest);
  std::ranges::replace_if(name, [](char c) { return (c < 'a' || c > 'z') && !is_digit(c); }, '_');
  return name;
}

}  // namespace

void require_plain_value(std::string_view item, const std::string& property) {
  if (item.find("${") != std::string_view::npos) {
    throw UsageError{fmt::format("{} comes from a config provider, so what it hides is not known",
                                 one_line(property)),
                     "write its value in the file"};
  }
  for (const char quote : {'"', '\''}) {
    if (!item.starts_with(quote) && !item.ends_with(quote)) continue;
    throw UsageError{
        fmt::format("{} has quotes, which would count as part of a name", one_line(property)),
        "remove them; the file must be JSON or Java properties, and not YAML"};
  }
}

// Leaving a list out would send what it was there to hold back, so this does not merely report.
std::string regex_from(std::string_view java, const std::string& property) {
  require_plain_value(java, property);
  std::string text = fmt::format("/{}/", java.substr(java.starts_with("(?i)") ? 4 : 0));
  const bool is_javas_own = std::ranges::any_of(
      std::array{"\\Q", "\\p{", "\\P{", "\\A", "\\Z", "\\z", "&&", "\\h", "\\H", "\\R", "\\V",
                 "\\v", "\\X", "\\G", "\\k<", "\\x{", "\\N{", "\\pL", "(?U"},
      [&](const char* syntax) { return text.find(syntax) != std::string::npos; });
  if (is_javas_own || !Regex::parse(text)) {
    throw UsageError{fmt::format("{} holds a regular expression that only Java reads", property),
                     "rewrite it in the syntax that Java shares with ECMAScript"};
  }
  return text;
}

Translation translate(PropertyMap properties, const std::optional<std::string>& sink_url,
                      const std::optional<std::string>& offsets) {
  Translation from{std::move(properties)};
  const std::string type = from.take("connector.class").value_or("");
  require_plain_value(type, "connector.class");
  const bool is_mysql = type.ends_with("MySqlConnector") || type.ends_with("MariaDbConnector");
  const bool is_mongodb = type.ends_with("MongoDbConnector");
  const bool is_postgres = type.ends_with("PostgresConnector");
  if (!is_mysql && !is_mongodb && !is_postgres) {
    throw UsageError{
        "connector.class is missing, or is not Debezium's PostgresConnector, MySqlConnector, "
        "MariaDbConnector or MongoDbConnector",
        "give the config of one of those"};
  }
  if (offsets && is_postgres)
    throw UsageError{"--offsets is for a MySQL or MongoDB connector",
                     "remove it, since the slot has the position"};
  const auto old_prefix = from.take("database.server.name");
  const std::string prefix = from.take("topic.prefix").value_or(old_prefix.value_or(""));
  if (prefix.empty()) throw UsageError{"the connector has no topic.prefix", "add it"};

  refuse_hiding_properties(from);
  from.section("").text("name", pipeline_name(from.take("name").value_or(prefix)));
  const Sections to{from.section("[source]"), from.section("[sinks.{}]"),
                    from.section("[sinks.{}.debezium]")};
  std::vector<std::string> tables;
  if (is_postgres) tables = translate_source(from, to.source);
  if (is_mysql) tables = translate_mysql_source(from, to, offsets);
  if (is_mongodb) tables = translate_mongodb_source(from, to.source, offsets);
  from.name_sink(translate_server_sink(from, to.sink));
  if (from.sink_name() == "kafka") {
    translate_kafka(from, to.sink, sink_url);
  } else if (sink_url) {
    to.sink.text("url", *sink_url);
  }
  translate_columns(from, to);
  // Debezium says nothing of a collection that is dropped.
  if (is_mongodb) to.sink.text("truncates", "skip");
  translate_format(from, to, prefix, tables);
  return from;
}

}  // namespace tidemark::importing
