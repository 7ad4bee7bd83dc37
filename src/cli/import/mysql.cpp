// What a MySQL or MariaDB connector has of its own.

#include <fmt/core.h>

#include "cli/import/connect_offsets.h"
#include "cli/import/import.h"
#include "core/error.h"
#include "core/text.h"
#include "os/stored_json.h"

namespace tidemark::importing {
namespace {

// The URL's database is only where names without one are looked for.
std::string first_database(const Translation& from) {
  for (const char* const list : {"database.include.list", "table.include.list"}) {
    const std::string names = from.peek(list).value_or("");
    const std::string first = names.substr(0, names.find_first_of(",.\\"));
    if (!first.empty() && percent_encode(first) == first) return first;
  }
  return "information_schema";
}

std::string mysql_url(Translation& from) {
  const auto part = [&](const char* name, const char* usual) {
    return in_url(from.take(fmt::format("database.{}", name)).value_or(usual));
  };
  const std::string password = part("password", "");
  const auto mode = from.take_choice(
      "database.ssl.mode", {"disabled", "preferred", "required", "verify_ca", "verify_identity"});
  return fmt::format("mysql://{}{}@{}:{}/{}{}", part("user", ""),
                     password.empty() ? "" : ':' + password, part("hostname", "localhost"),
                     part("port", "3306"), first_database(from), mode ? "?ssl-mode=" + *mode : "");
}

// The stored GTID set leaves out the transaction that the connector was in, which is therefore sent
// again.
std::string gtids_in_offsets(const std::string& text) {
  stored::Json offset = offset_in_answer(text);
  if (!offset.contains("gtids") || !offset["gtids"].is_string())
    throw UsageError{"the offsets have no gtids",
                     "give what GET /connectors/NAME/offsets answers, for a server that has GTIDs"};
  if (offset.contains("snapshot") && offset["snapshot"] != false &&
      offset["snapshot_completed"] != true)
    throw UsageError{"the connector was stopped during its snapshot",
                     "let it finish first, or leave out --offsets to load the tables again"};
  return offset["gtids"];
}

}  // namespace

std::string in_url(const std::string& value) {
  return value.starts_with("${") ? value : percent_encode(value);
}

std::vector<std::string> translate_mysql_source(Translation& from, Sections to,
                                                const std::optional<std::string>& offsets) {
  to.source.text("url", mysql_url(from));
  translate_snapshot(from, to.source);
  if (offsets) {
    to.source.text("start_after", gtids_in_offsets(*offsets));
    to.source.text("snapshot", "never");
  }
  // The binlog has the tables' shapes, and each reader picks an id of its own.
  from.take("database.server.id");
  for (const char* const history : {"schema.history.internal", "database.history"}) {
    for (const std::string& name : from.names_under(history)) from.take(name);
  }
  if (from.take_flag("include.schema.changes", true))
    from.report("include.schema.changes", "no topic gets the DDL");
  if (const auto mode = from.take_choice("bigint.unsigned.handling.mode", {"long", "precise"}))
    to.debezium.text("unsigned_bigints", *mode);
  std::vector<std::string> tables = translate_tables(from, to.source, "database");
  if (tables.empty()) to.source.list("tables", {"*.*"});
  return tables;
}

}  // namespace tidemark::importing
