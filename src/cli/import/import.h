#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/import/translation.h"

namespace tidemark::importing {

// The config that makes the same records as this Debezium connector. A worker's properties may be
// among the connector's. Throws UsageError.
// `offsets` is what Connect's API says of a MySQL or MongoDB connector's.
Translation translate(PropertyMap properties, const std::optional<std::string>& sink_url,
                      const std::optional<std::string>& offsets = {});

bool is_debezium_servers(const PropertyMap& properties);
// Respells Debezium Server's properties as Connect's. Those of a sink other than Kafka keep their
// names.
PropertyMap from_debezium_server(const PropertyMap& properties);

// The parts of that, a file each.

// The config's sections that several parts write to.
struct Sections {
  Section& source;
  Section& sink;
  Section& debezium;
};

// Gives the patterns of the tables that are included. Empty means all.
std::vector<std::string> translate_source(Translation& from, Section& source);
std::vector<std::string> translate_mysql_source(Translation& from, Sections to,
                                                const std::optional<std::string>& offsets);
std::vector<std::string> translate_mongodb_source(Translation& from, Section& source,
                                                  const std::optional<std::string>& offsets);
// `database` is for a connection string that names none.
std::string mongodb_url(Translation& from, const std::string& database);
// The `start_after` that misses nothing after a MongoDB connector's offsets.
std::string time_before_offsets(const std::string& text);
// `container` is what the connector calls a table's schema.
std::vector<std::string> translate_tables(Translation& from, Section& source,
                                          const std::string& container);
// Whether the connector would load the tables.
bool translate_snapshot(Translation& from, Section& source);
void translate_columns(Translation& from, Sections to);
// Gives the kind of sink, and leaves Kafka's settings to translate_kafka().
std::string translate_server_sink(Translation& from, Section& sink);
void translate_kafka(Translation& from, Section& sink, const std::optional<std::string>& sink_url);
void translate_format(Translation& from, Sections to, const std::string& prefix,
                      const std::vector<std::string>& tables);

// Throws UsageError for an item of a list that we would take for a name, and that is none.
void require_plain_value(std::string_view item, const std::string& property);
// A Java regular expression in our spelling. Throws UsageError, blaming the property.
std::string regex_from(std::string_view java, const std::string& property);
// Prepares a result of regex_from() to stand inside a larger expression, where its anchors would
// match nothing.
std::string embedded(std::string_view regex);
std::string literal_in_regex(std::string_view text);
// Escaped for a URL. A reference to a secret stays as it is, to become a variable.
std::string in_url(const std::string& value);

}  // namespace tidemark::importing
