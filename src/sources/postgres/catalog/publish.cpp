#include "sources/postgres/catalog/publish.h"

#include <algorithm>

#include "core/text.h"
#include "os/log.h"
#include "sources/postgres/catalog/write_safety.h"
#include "sources/postgres/server.h"

namespace tidemark::postgres {
namespace {

// A publication's comment is a stored format. Its first line names the owner, and a line for each
// filtered table holds what was asked for, since the server rewrites a filter's text.
std::string owner_line(const std::string& owner) {
  return fmt::format("Made by Tidemark for slot {} (comment format 1)\n", owner);
}

std::string filter_line_start(const CatalogTable& table) {
  return fmt::format("\n{} ", percent_encode(table.name.text()));
}

std::string filter_clause(const PublishRequest& request, const CatalogTable& table) {
  const auto found = request.filters.find(table.name);
  if (found == request.filters.end()) return {};
  std::vector<std::string> columns;
  std::ranges::transform(found->second.columns, std::back_inserter(columns), quote_identifier);
  std::string clause = columns.empty() ? "" : fmt::format(" ({})", join(columns));
  // The line break ends any comment in the user's SQL.
  if (!found->second.rows.empty()) clause += fmt::format(" WHERE ({}\n)", found->second.rows);
  return clause;
}

std::string filter_line(const PublishRequest& request, const CatalogTable& table) {
  const std::string clause = filter_clause(request, table);
  return clause.empty() ? "" : filter_line_start(table) + percent_encode(clause) + '\n';
}

// ONLY keeps inheritance children out. Partitions come along regardless.
std::string add_tables_command(const PublishRequest& request, const Catalog& catalog,
                               const std::vector<Oid>& tables) {
  std::vector<std::string> items;
  items.reserve(tables.size());
  for (const Oid oid : tables) {
    const CatalogTable& table = catalog.at(oid);
    items.push_back("ONLY " + table.name.sql() + filter_clause(request, table));
  }
  return fmt::format("ALTER PUBLICATION {} ADD TABLE {}", quote_identifier(request.name),
                     join(items));
}

std::string create_command(const PublishRequest& request, int server_version) {
  return fmt::format("CREATE PUBLICATION {} WITH (publish_via_partition_root = {}{})",
                     quote_identifier(request.name), request.via_root,
                     server_version >= 180000 ? ", publish_generated_columns = stored" : "");
}

bool is_up_to_date(const Publication& ours, const Catalog& catalog, const PublishRequest& request,
                   const CatalogTable& table) {
  if (!ours.covers(catalog, table.oid)) return false;
  const std::string line = filter_line(request, table);
  if (line.empty()) return ours.comment.find(filter_line_start(table)) == std::string::npos;
  const auto member = ours.members.find(table.oid);
  return ours.comment.find(line) != std::string::npos && member != ours.members.end() &&
         (member->second.column_list || !member->second.row_filter.empty());
}

std::string updated_comment(std::string comment, const Catalog& catalog,
                            const PublishRequest& request, const std::vector<Oid>& tables) {
  for (const Oid oid : tables) {
    const CatalogTable& table = catalog.at(oid);
    if (const auto at = comment.find(filter_line_start(table)); at != std::string::npos) {
      comment.erase(at, comment.find('\n', at + 1) - at + 1);
    }
    comment += filter_line(request, table);
  }
  return comment;
}

// Unlike the rest of the catalog, a publication's members are read as they are now. So are these
// functions' answers.
void require_unmoved(Connection& sql, const Catalog& catalog, const std::vector<Oid>& tables) {
  for (const ResultRow& row : sql.query("SELECT id, id::regclass::text = id::text,"
                                        "       (SELECT count(*) FROM pg_partition_ancestors(id))"
                                        "  FROM unnest($1::oid[]) AS id",
                                        {array_literal(tables)})) {
    if (row.flag(1) || row.number<std::size_t>(2) > catalog.lineage(row.oid(0)).size())
      throw RetryError{"a table was dropped or attached while the catalog was being read"};
  }
}

std::vector<Problem> gaps_in_coverage(Connection& sql, const Publication& publication,
                                      const Catalog& catalog, const PublishRequest& request) {
  std::vector<Problem> problems;
  for (const Oid oid : request.tables) {
    if (publication.covers(catalog, oid)) continue;
    const std::string name = catalog.at(oid).name.text();
    if (const Oid above = publication.member_for(catalog, oid); above != 0) {
      problems.push_back({fmt::format("publication {} sends {} under the name of {}", request.name,
                                      name, catalog.at(above).name.text()),
                          "list that table instead, or use another publication"});
    } else {
      problems.push_back({fmt::format("publication {} lacks table {}", request.name, name),
                          add_tables_command(request, catalog, {oid}) + ';'});
    }
  }
  if (!problems.empty()) require_unmoved(sql, catalog, request.tables);
  return problems;
}

std::vector<Problem> problems_with_theirs(Connection& sql, const Publication& theirs,
                                          const Catalog& catalog, const PublishRequest& request) {
  if (request.filters.empty()) return gaps_in_coverage(sql, theirs, catalog, request);
  return {{fmt::format("row_filters and columns apply only to a publication that this pipeline "
                       "made, and {} is not one",
                       request.name),
           "remove them from the config, and set them with ALTER PUBLICATION"}};
}

std::vector<std::string> update_commands(const Catalog& catalog,
                                         const std::optional<Publication>& existing,
                                         const PublishRequest& request,
                                         const std::vector<Oid>& outdated) {
  const std::string name = quote_identifier(request.name);
  std::vector<std::string> commands;
  if (!existing) commands.push_back(create_command(request, catalog.server_version()));
  for (const Oid oid : outdated) {
    if (!existing || !existing->listed_tables.contains(oid)) continue;
    commands.push_back(
        fmt::format("ALTER PUBLICATION {} DROP TABLE ONLY {}", name, catalog.at(oid).name.sql()));
  }
  if (!outdated.empty()) commands.push_back(add_tables_command(request, catalog, outdated));

  return commands;
}

Problem standby_cannot_publish(const PublishRequest& request,
                               const std::vector<std::string>& commands) {
  return {fmt::format("publication {} cannot be set up on a standby", request.name),
          fmt::format("run on the primary: {};", join(commands, "; "))};
}

// Each table stays locked until the commit, and a full lock table fails the application too.
std::vector<Problem> lack_of_locks(Connection& sql, const PublishRequest& request,
                                   std::size_t tables) {
  const auto room = sql.query(
                           "SELECT current_setting('max_locks_per_transaction')::int8 *"
                           " current_setting('max_connections')::int8")
                        .front()
                        .number<std::size_t>(0);
  if (tables <= room) return {};
  return {
      {fmt::format("adding {} tables to publication {} takes a lock on each, and the server "
                   "has room for {}",
                   tables, request.name, room),
       "raise max_locks_per_transaction, or list fewer tables and add the rest at later starts"}};
}

// The first lock on one of these tables that publishing would have to wait for.
Result conflicting_lock(Connection& sql, const std::vector<Oid>& tables) {
  return sql.query(
      "SELECT relation, coalesce('server process ' || pid, 'a prepared transaction'),"
      "       mode = 'ShareUpdateExclusiveLock' AS may_be_vacuum"
      "  FROM pg_locks WHERE granted AND relation = ANY ($1::oid[])"
      "   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
      "   AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock', 'SIReadLock')"
      " ORDER BY may_be_vacuum LIMIT 1",
      {array_literal(tables)});
}

// Autovacuum gives way only to one who has waited for deadlock_timeout. That wait comes first,
// while no other table is locked, and neither reads nor writes queue behind it.
void wait_out_vacuum(Connection& sql, const CatalogTable& table) {
  const std::string usual = sql.query("SHOW lock_timeout").front().text(0);
  sql.query(
      "SELECT set_config('lock_timeout', least(setting::int + 500, 5000)::text, true)"
      "  FROM pg_settings WHERE name = 'deadlock_timeout'");
  sql.query(fmt::format("LOCK TABLE ONLY {} IN SHARE UPDATE EXCLUSIVE MODE", table.name.sql()));
  sql.query("SELECT set_config('lock_timeout', $1, true)", {usual});
}

void apply_changes(Connection& sql, const Catalog& catalog,
                   const std::optional<Publication>& existing, const PublishRequest& request,
                   const std::vector<Oid>& outdated) {
  const std::vector<std::string> commands = update_commands(catalog, existing, request, outdated);
  if (is_standby(sql)) refuse({standby_cannot_publish(request, commands)});
  refuse(lack_of_locks(sql, request, outdated.size()));
  const Result lock = conflicting_lock(sql, outdated);
  const std::string busy =
      fmt::format("cannot publish {} yet: {}",
                  lock.empty() ? "the tables" : catalog.at(lock.front().oid(0)).name.text(),
                  lock.empty() ? "one is locked" : "it is locked by " + lock.front().text(1));
  if (!lock.empty() && !lock.front().flag(2)) throw LockBusy{busy};
  try {
    if (!lock.empty()) wait_out_vacuum(sql, catalog.at(lock.front().oid(0)));
    for (const std::string& command : commands) sql.query(command);
  } catch (const LockBusy&) {
    throw LockBusy{busy};
  } catch (const SqlError& error) {
    const std::string cause =
        fmt::format("cannot set up publication {}: {}", request.name, error.message());
    if (error.sqlstate() == kInsufficientPrivilege) {
      throw StopError{cause, fmt::format("have the tables' owner run: {};", join(commands, "; "))};
    }
    // It has been renamed or dropped since the catalog was read.
    if (request.filters.empty() && error.sqlstate() == kUndefinedTable) throw RetryError{cause};
    if (request.filters.empty()) throw;
    throw StopError{cause, "correct row_filters or columns under [source]"};
  }
  const std::string comment = updated_comment(
      existing ? existing->comment : owner_line(request.owner), catalog, request, outdated);
  sql.query(fmt::format("COMMENT ON PUBLICATION {} IS {}", quote_identifier(request.name),
                        quote_literal(comment)));
}

}  // namespace

bool is_owned_by(const Publication& publication, const std::string& owner) {
  return publication.comment.starts_with(owner_line(owner));
}

std::vector<Oid> outdated_tables(const Catalog& catalog, const std::optional<Publication>& existing,
                                 const PublishRequest& request) {
  std::vector<Oid> outdated = request.tables;
  if (!existing) return outdated;
  const bool is_ours = is_owned_by(*existing, request.owner);
  std::erase_if(outdated, [&](Oid oid) {
    return is_ours
               ? is_up_to_date(*existing, catalog, request, catalog.at(oid))
               : existing->covers(catalog, oid) && !request.filters.contains(catalog.at(oid).name);
  });
  return outdated;
}

void publish(Connection& sql, const Catalog& catalog, const std::optional<Publication>& existing,
             const PublishRequest& request) {
  if (existing && !is_owned_by(*existing, request.owner)) {
    refuse(problems_with_theirs(sql, *existing, catalog, request));
    return;
  }
  const std::vector<Oid> outdated = outdated_tables(catalog, existing, request);
  if (existing && outdated.empty()) return;
  apply_changes(sql, catalog, existing, request, outdated);

  auto publication = find_publication(sql, request.name);
  if (!publication) throw_unexpected_reply();
  // They were added by name, and another table may have taken one.
  if (!std::ranges::all_of(outdated,
                           [&](Oid oid) { return publication->listed_tables.contains(oid); }))
    throw RetryError{"the tables changed while they were being published"};
  refuse(gaps_in_coverage(sql, *publication, catalog, request));
  std::vector<Problem> problems;
  for (const Oid oid : outdated) {
    std::ranges::move(blocked_writes(catalog, *publication, oid), std::back_inserter(problems));
  }
  refuse(problems);
}

bool unpublish(Connection& sql, const Catalog& catalog, const Publication& ours,
               const std::vector<Oid>& tables) {
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const Oid oid : tables) names.push_back(catalog.at(oid).name.sql());
  const std::string name = quote_identifier(ours.name);
  const std::string command =
      fmt::format("ALTER PUBLICATION {} DROP TABLE ONLY {}", name, join(names, ", ONLY "));
  const auto give_up = [&](std::string_view why) {
    sql.query("ROLLBACK");
    log::warn_once(
        fmt::format("publication {} has tables that are not followed, whose writes could "
                    "fail for it: {}",
                    ours.name, why),
        "as its owner, on the primary: " + command + ';');
    return false;
  };
  sql.query("BEGIN");
  try {
    sql.query(command);
    // They are dropped by name, and a table that is followed may have taken one.
    if (!sql.query(
                "SELECT FROM pg_publication_rel WHERE prpubid = $1 AND prrelid = ANY ($2::oid[])",
                {std::to_string(ours.oid), array_literal(tables)})
             .empty())
      return give_up("one has been renamed");
    sql.query(fmt::format("COMMENT ON PUBLICATION {} IS {}", name,
                          quote_literal(updated_comment(ours.comment, catalog, {}, tables))));
  } catch (const LockBusy&) {
    return give_up("one is locked");
  } catch (const SqlError& error) {
    return give_up(error.message());
  }
  sql.query("COMMIT");
  return true;
}

std::vector<Problem> publishing_obstacles(Connection& sql, const Catalog& catalog,
                                          const std::optional<Publication>& existing,
                                          const Publication& planned,
                                          const PublishRequest& request) {
  if (existing && !is_owned_by(*existing, request.owner))
    return problems_with_theirs(sql, *existing, catalog, request);
  const std::vector<Oid> outdated = outdated_tables(catalog, existing, request);
  if (existing && outdated.empty()) return {};
  if (!request.filters.empty() && sql.server_version() < 150000) {
    return {{"row_filters and columns need PostgreSQL 15 or later",
             "remove them, or upgrade the server"}};
  }
  std::vector<Problem> problems = lack_of_locks(sql, request, outdated.size());
  std::vector<std::string> lacks;
  for (const Oid oid : outdated) {
    std::ranges::move(blocked_writes(catalog, planned, oid), std::back_inserter(problems));
    if (!catalog.at(oid).owned) lacks.push_back("ownership of " + catalog.at(oid).name.text());
  }
  const Result may = sql.query(
      "SELECT coalesce((SELECT pg_has_role(pubowner, 'USAGE')"
      "                   FROM pg_publication WHERE pubname = $1),"
      "                has_database_privilege(current_database(), 'CREATE'))",
      {request.name});
  if (!may.front().flag(0))
    lacks.emplace_back(existing ? "ownership of the publication" : "CREATE on the database");
  const std::vector<std::string> commands = update_commands(catalog, existing, request, outdated);
  if (is_standby(sql)) {
    problems.push_back(standby_cannot_publish(request, commands));
  } else if (!lacks.empty()) {
    problems.push_back(
        {fmt::format("cannot set up publication {}: this role lacks {}", request.name, join(lacks)),
         fmt::format("have the tables' owner run: {};", join(commands, "; "))});
  }
  return problems;
}

}  // namespace tidemark::postgres
