#include "sinks/postgres/schema/partitions.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.h"
#include "core/text.h"

namespace tidemark::replica {
namespace {

using postgres::Connection;

std::string digest_of(const std::string& text) { return hex(sha256(text).substr(0, 6)); }

// Each partition's path: a digest of its bound and those above it. The root's is empty.
std::map<TableName, std::string> paths_of(const Partitioning& tree) {
  std::map<TableName, std::string> paths;
  for (const Partition& part : tree.partitions)
    paths[part.name] = digest_of(paths[part.parent] + part.bound + '\0' + part.key);
  return paths;
}

bool is_taken(Connection& sql, const TableName& name) {
  return sql.query("SELECT to_regclass($1) IS NOT NULL", {name.sql()}).front().flag(0);
}

void run(Connection& sql, const std::string& statement) {
  sql.query(statement, {}, postgres::kNoTimeout);
}

void move_rows(Connection& sql, const Target& target, const TableName& from,
               const std::vector<TableName>& leaves) {
  std::vector<std::string> columns;
  for (const auto& [name, field] : target.fields) {
    if (!field.generated) columns.push_back(quote_identifier(name));
  }
  for (const TableName& leaf : leaves) {
    const postgres::Result belongs = sql.query(
        "SELECT coalesce(pg_get_partition_constraintdef($1::regclass), 'true')", {leaf.sql()});
    run(sql, fmt::format("WITH moved AS (DELETE FROM {0} WHERE {1} RETURNING {2}) "
                         "INSERT INTO {3} ({2}) OVERRIDING SYSTEM VALUE TABLE moved",
                         from.sql(), belongs.front().text(0), join(columns), target.name.sql()));
  }
}

}  // namespace

PartitionPlan::PartitionPlan(TableName table, const Partitioning& source, const Partitioning& here,
                             const std::set<std::string>& ours, std::string schema)
    : table_{std::move(table)}, schema_{std::move(schema)} {
  if (source.key.empty() || source.key != here.key) return;
  std::map<TableName, std::string> wanted = paths_of(source);
  std::map<TableName, std::string> found = paths_of(here);
  std::map<std::string, const Partition*> by_path;
  for (const Partition& part : here.partitions) by_path[found[part.name]] = &part;
  std::set<std::string> growing;
  for (const Partition& part : source.partitions) {
    paths_.insert(wanted[part.name]);
    if (wanted[part.parent].empty()) matches_[part.parent] = table_;
    const auto match = by_path.find(wanted[part.name]);
    if (match == by_path.end()) {
      missing_.push_back(part);
      growing.insert(wanted[part.parent]);
      continue;
    }
    const TableName& name = matches_[part.name] = match->second->name;
    if (name.table != part.name.table && !name.table.ends_with(digest_of(part.name.sql())) &&
        ours.contains(match->first))
      renames_[name] = {name.schema, part.name.table};
  }
  for (const Partition& part : here.partitions) {
    const std::string& above = found[part.parent];
    if (!above.empty() && !paths_.contains(above)) continue;
    if (!paths_.contains(found[part.name]) && ours.contains(found[part.name])) {
      stale_.push_back(part);
    } else if (part.bound == "DEFAULT" && growing.contains(above)) {
      defaults_.push_back(part);
    }
  }
}

TableName PartitionPlan::wanted_name(const TableName& source) const {
  return {schema_.empty() ? source.schema : schema_, source.table};
}

std::string PartitionPlan::creation(Connection& sql, const Partition& partition,
                                    Names& names) const {
  constexpr std::size_t kLongestStem = 40;
  TableName& name = names[partition.name] = wanted_name(partition.name);
  if (is_taken(sql, name))
    name.table =
        as_utf8(name.table.substr(0, kLongestStem)) + '_' + digest_of(partition.name.sql());
  return fmt::format("CREATE TABLE {} PARTITION OF {} {}{}", name.sql(),
                     names.at(partition.parent).sql(), partition.bound,
                     partition.key.empty() ? "" : " PARTITION BY " + partition.key);
}

std::vector<std::string> PartitionPlan::statements(Connection& sql) const {
  std::vector<std::string> all;
  all.reserve(stale_.size() + missing_.size());
  Names names = matches_;
  for (const Partition& part : stale_) all.push_back("DROP TABLE " + part.name.sql());
  for (const Partition& part : missing_) all.push_back(creation(sql, part, names));
  return all;
}

void PartitionPlan::carry_out(Connection& sql, const Target& target,
                              const std::function<void(const TableName&)>& free_name,
                              const std::function<void()>& pause) const {
  const auto rename = [&](const TableName& from, const TableName& to) {
    run(sql, fmt::format("ALTER TABLE {} RENAME TO {}", from.sql(), quote_identifier(to.table)));
  };
  const auto detach = [&](const Partition& part) {
    run(sql, fmt::format("ALTER TABLE {} DETACH PARTITION {}", part.parent.sql(), part.name.sql()));
  };
  std::vector<TableName> doomed;
  for (const Partition& part : stale_) {
    if (!missing_.empty()) detach(part);
    rename(part.name, doomed.emplace_back(
                          TableName{part.name.schema, "tidemark_" + digest_of(part.name.sql())}));
  }
  std::ranges::for_each(defaults_, detach);
  Names names = matches_;
  std::vector<TableName> leaves;
  for (const Partition& part : missing_) {
    create_schema_if_missing(sql, wanted_name(part.name).schema);
    free_name(wanted_name(part.name));
    run(sql, creation(sql, part, names));
    if (part.key.empty()) leaves.push_back(names.at(part.name));
    if (doomed.empty() && defaults_.empty()) pause();
  }
  for (const TableName& table : doomed) {
    move_rows(sql, target, table, leaves);
    run(sql, "DROP TABLE " + table.sql());
  }
  for (const Partition& part : defaults_) move_rows(sql, target, part.name, leaves);
  for (const Partition& part : defaults_)
    run(sql, fmt::format("ALTER TABLE {} ATTACH PARTITION {} DEFAULT", part.parent.sql(),
                         part.name.sql()));
  for (const auto& [from, to] : renames_) {
    if (!is_taken(sql, to)) rename(from, to);
  }
}

}  // namespace tidemark::replica
