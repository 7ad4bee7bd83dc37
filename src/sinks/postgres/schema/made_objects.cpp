#include "sinks/postgres/schema/made_objects.h"

#include <fmt/core.h>

#include <utility>

#include "core/digest.h"
#include "core/text.h"
#include "sinks/postgres/target.h"

namespace tidemark::replica {

std::string digest_of(const Definition& object) { return hex(sha256(object.create).substr(0, 4)); }

// The table's name ends in the version of its stored format.
MadeObjects::MadeObjects(postgres::Connection& sql, const TableName& progress_table)
    : sql_{sql},
      table_{progress_table.schema, "tidemark_objects_1"},
      has_table_{sql.query("SELECT to_regclass($1) IS NOT NULL", {table_.sql()}).front().flag(0)} {
  if (!has_table_) return;
  for (const postgres::ResultRow& row : sql.query("SELECT name, digest FROM " + table_.sql()))
    digests_[row.text(0)] = row.text(1);
}

bool MadeObjects::is_made_from(const Definition& object) const {
  return contains(object.name) && digests_.at(object.name) == digest_of(object);
}

void MadeObjects::enter(const Definition& object) {
  if (!std::exchange(has_table_, true)) {
    create_schema_if_missing(sql_, table_.schema);
    sql_.query(
        fmt::format("CREATE TABLE IF NOT EXISTS {} (name text PRIMARY KEY, digest text NOT NULL)",
                    table_.sql()));
  }
  const std::string& digest = digests_[object.name] = digest_of(object);
  sql_.query(
      fmt::format("INSERT INTO {} VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET digest = $2",
                  table_.sql()),
      {object.name, digest});
}

void MadeObjects::remove(const std::string& name) {
  sql_.query(fmt::format("DELETE FROM {} WHERE name = $1", table_.sql()), {name});
  digests_.erase(name);
}

}  // namespace tidemark::replica
