#include "sources/mongodb/catalog/collections.h"

#include <algorithm>

namespace tidemark::mongodb {
namespace {

bool is_internal_database(std::string_view name) {
  return name == "admin" || name == "config" || name == "local";
}

std::vector<std::string> list_databases(Connection& connection) {
  const Bson reply = connection.run(
      "admin", Bson::of("listDatabases", 1, "nameOnly", true, "authorizedDatabases", false));
  std::vector<std::string> names;
  reply["databases"].document().for_each([&](const Element& database) {
    if (!is_internal_database(database["name"].text())) names.emplace_back(database["name"].text());
  });
  return names;
}

Collection described_by(Document entry) {
  const std::string_view type = entry["type"].text();
  if (type == "view") return {Collection::Kind::View};
  if (type != "collection") return {Collection::Kind::TimeSeries};
  return {Collection::Kind::Plain, std::string{entry["info"]["uuid"].text()},
          entry["options"]["changeStreamPreAndPostImages"]["enabled"].is_true()};
}

}  // namespace

Selection::Selection(const Config& config)
    : included_{config.source.tables},
      excluded_{config.source.exclude_tables},
      follows_renames_{config.outbox.has_value()} {
  if (config.outbox) std::ranges::copy(config.outbox->tables, std::back_inserter(included_));
  std::set<std::optional<std::string>> databases;
  for (const TablePattern& pattern : included_) databases.insert(pattern.exact_schema());
  if (databases.empty()) database_ = config.source.naming.default_schema;
  if (databases.size() == 1) database_ = *databases.begin();
  for (const SinkConfig& sink : config.sinks)
    follows_renames_ |= std::ranges::any_of(sink.shape, &ShapeRule::follows_renames);
}

bool Selection::includes(const TableName& name) const {
  return any_matches(included_, name) && !any_matches(excluded_, name) && !is_internal(name);
}

std::set<TableName> Selection::named() const {
  std::set<TableName> names;
  for (const TablePattern& pattern : included_) {
    if (const auto name = pattern.exact(); name && !any_matches(excluded_, *name))
      names.insert(*name);
  }
  return names;
}

bool is_internal(const TableName& name) {
  const std::string_view table = name.table;
  // Such as tmpAb12c.renameCollection.
  constexpr std::size_t kRandomPrefix = 8;
  const std::string_view purpose =
      table.starts_with("tmp") ? table.substr(std::min(kRandomPrefix, table.size())) : "";
  return is_internal_database(name.schema) || table.starts_with("system.") ||
         table.starts_with("tmp.agg_out.") || purpose == ".renameCollection" ||
         purpose.starts_with(".convertToCapped.");
}

Collections list_collections(Connection& connection, const std::optional<std::string>& database) {
  Collections found;
  for (const std::string& name : database ? std::vector{*database} : list_databases(connection)) {
    connection.read_cursor(connection.run(name, Bson::of("listCollections", 1)),
                           [&](Document entry) {
                             found[{name, std::string{entry["name"].text()}}] = described_by(entry);
                           });
  }
  return found;
}

}  // namespace tidemark::mongodb
