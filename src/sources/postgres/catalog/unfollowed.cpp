#include "sources/postgres/catalog/unfollowed.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "sources/postgres/catalog/table_list.h"

namespace tidemark::postgres {
namespace {

bool is_named(const Config& config, const TableName& name) {
  const auto names_it = [&](const TablePattern& pattern) { return pattern.exact() == name; };
  return std::ranges::any_of(config.source.tables, names_it) ||
         is_read_by_a_document(config, name) ||
         (config.outbox && any_matches(config.outbox->tables, name));
}

// For an unlogged table. If it is partitioned, a glob gets its partitions in its place.
bool is_wanted(const Config& config, const Catalog& catalog, const CatalogTable& table) {
  if (table.kind != 'r' && !table.partitioned()) return false;
  if (is_read_by_a_document(config, table.name)) return true;
  return asks_for(config, named_table(catalog, table.name, catalog.lineage(table.oid))) &&
         (is_named(config, table.name) || (!config.source.tables.empty() && !table.partitioned()));
}

TableProblem not_followed(const Config& config, const TableName& name, const Problem& why) {
  return {
      name, fmt::format("{} is not followed: {}", name.text(), why.cause),
      is_named(config, name) ? why.fix : why.fix + " or add it to exclude_tables under [source]"};
}

Problem all_in_one(const std::vector<Problem>& problems) {
  std::vector<std::string> fixes(problems.size());
  std::ranges::transform(problems, fixes.begin(), &Problem::fix);
  return {problems.front().cause, join(fixes, " ")};
}

class Inspector {
 public:
  Inspector(const Config& config, Connection& sql, const SourceMemory& memory, SourceSchema& schema)
      : config_{config},
        sql_{sql},
        memory_{memory},
        schema_{schema},
        planned_{planned_publication(config.source, schema)},
        is_ours_{!schema.existing || is_owned_by(*schema.existing, schema.request.owner)},
        role_{quoted_role(sql)} {}

  // Nothing if it can be followed, or must not be left out.
  std::optional<Problem> obstacle(const CatalogTable& table) {
    const bool was_followed = memory_.delivered_tables.contains(table.name);
    if (is_named(config_, table.name) && !was_followed) return std::nullopt;
    std::vector<Problem> problems;
    if (!schema_.existing || !schema_.existing->covers(schema_.catalog, table.oid)) {
      if (auto problem = obstacle_to_publishing(table)) problems.push_back(*problem);
    }
    try {
      const SourceTable source = describe_table(sql_, schema_.catalog, planned_,
                                                schema_.key_findings, schema_.types, table.oid, 0);
      // These come first, since a table that cannot be read is taken out of our publication again.
      const std::vector<Problem> unreadable = load_obstacles(schema_.catalog, source, role_);
      if (!was_followed && config_.source.snapshot != SnapshotMode::Never)
        problems.insert(problems.begin(), unreadable.begin(), unreadable.end());
    } catch (const StopError& error) {
      if (problems.empty())
        problems.push_back({std::string{error.cause()}, std::string{error.fix()}});
    }
    return problems.empty() ? std::nullopt : std::optional{all_in_one(problems)};
  }

 private:
  [[nodiscard]] std::optional<Problem> obstacle_to_publishing(const CatalogTable& table) const {
    const std::string add = fmt::format("ALTER PUBLICATION {} ADD TABLE ONLY {};",
                                        quote_identifier(planned_.name), table.name.sql());
    const std::vector<Problem> blocked = blocked_writes(schema_.catalog, planned_, table.oid);
    if (!blocked.empty()) return all_in_one(blocked);
    if (!is_ours_) return Problem{fmt::format("publication {} lacks it", planned_.name), add};
    if (table.owned) return std::nullopt;
    return Problem{fmt::format("role {} does not own it, and so cannot publish it", role_),
                   "as a superuser: " + add};
  }

  const Config& config_;
  Connection& sql_;
  const SourceMemory& memory_;
  SourceSchema& schema_;
  Publication planned_;
  bool is_ours_;
  std::string role_;
};

}  // namespace

void leave_out_unfollowable(const Config& config, Connection& sql, const SourceMemory& memory,
                            SourceSchema& schema) {
  Inspector inspector{config, sql, memory, schema};
  std::vector<Oid> followed;
  std::vector<Oid> left_out;
  std::vector<TableProblem> problems;
  for (const Oid oid : schema.request.tables) {
    const CatalogTable& table = schema.catalog.at(oid);
    const std::optional<Problem> obstacle = inspector.obstacle(table);
    (obstacle ? left_out : followed).push_back(oid);
    if (obstacle) problems.push_back(not_followed(config, table.name, *obstacle));
  }
  if (followed.empty() && memory.delivered_tables.empty()) return;
  schema.request.tables = std::move(followed);
  schema.unfollowed = std::move(left_out);
  schema.problems = std::move(problems);
}

void account_for_the_rest(const Config& config, SourceSchema& schema) {
  for (const auto& [oid, table] : schema.catalog.tables()) {
    if (table.logged || !is_wanted(config, schema.catalog, table)) continue;
    schema.unfollowed.push_back(oid);
    // SET LOGGED leaves a partitioned table as it is.
    const std::string fix = table.partitioned()
                                ? "create it again without UNLOGGED"
                                : fmt::format("ALTER TABLE {} SET LOGGED;", table.name.sql());
    schema.problems.push_back(not_followed(
        config, table.name, {"it is unlogged, so its changes are not in the WAL", fix}));
  }
  if (!schema.existing || !is_owned_by(*schema.existing, schema.request.owner)) return;
  for (const Oid oid : schema.request.tables) {
    if (!schema.existing->covers(schema.catalog, oid)) continue;
    for (const Problem& problem : blocked_writes(schema.catalog, schema.publication, oid))
      schema.problems.push_back({schema.catalog.at(oid).name, problem.cause, problem.fix, true});
  }
}

std::string obstacles_fingerprint(Connection& sql, const std::vector<Oid>& tables) {
  if (tables.empty()) return "";
  return layout_fingerprint(sql, tables) +
         sql.query(
                "SELECT md5(string_agg(concat(pg_has_role(relowner, 'USAGE'),"
                "         has_table_privilege(oid, 'SELECT'), row_security_active(oid),"
                "         has_schema_privilege(relnamespace, 'USAGE')), '' ORDER BY oid))"
                "  FROM pg_class WHERE oid = ANY ($1::oid[])",
                {array_literal(tables)})
             .front()
             .text(0);
}

}  // namespace tidemark::postgres
