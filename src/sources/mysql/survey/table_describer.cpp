#include "sources/mysql/survey/table_describer.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "os/log.h"
#include "sources/mysql/catalog/drift.h"
#include "sources/mysql/survey/documents.h"

namespace tidemark::mysql {
namespace {

class TableDescriber {
 public:
  TableDescriber(Connection& sql, const SurveyRequest& request, const Ledger& before,
                 const std::map<Oid, Ledger::News>& news, MySqlSurvey& survey)
      : sql_{sql},
        request_{request},
        before_{before},
        news_{news},
        survey_{survey},
        ledger_{survey.recorded.ledger},
        noticed_{survey.recorded.known.boundary()} {}

  void run() {
    require_named_tables();
    for (KnownTable& table : ledger_.tables | std::views::values) {
      if (!table.is_dropped && survey_.selection.needs(table.name) &&
          !survey_.catalog.contains(table.name))
        ledger_.drop(table, noticed_);
    }
    for (const auto& [name, stranger] : request_.testimony.strangers)
      enter_stranger(name, stranger);
    for (const auto& [name, table] : survey_.catalog) {
      if (survey_.selection.needs(name)) describe(table);
    }
    if (survey_.tables.empty() && request_.memory.delivered_tables.empty()) refuse_all();
    warn_of_empty_patterns();
    const std::size_t followed = survey_.tables.size();
    const std::vector<TableName> broken = add_documents(sql_, survey_);
    for (KnownTable& table : ledger_.tables | std::views::values) {
      const auto has_it = [&](const SurveyedTable& present) {
        return present.shape->relation == table.relation;
      };
      if (table.followed_as &&
          std::ranges::none_of(std::span{survey_.tables}.first(followed), has_it))
        describe_gone(table);
    }
    for (KnownTable& table : ledger_.tables | std::views::values) describe_former_names(table);
    for (const TableName& name : broken) {
      const auto shape = std::make_shared<Table>();
      shape->name = name;
      add(shape, {.gone_at = Lsn{}});
    }
  }

 private:
  [[nodiscard]] bool was_followed(const TableName& name) const {
    return std::ranges::any_of(before_.tables,
                               [&](const auto& table) { return table.second.followed_as == name; });
  }

  void require_named_tables() const {
    for (const TableName& name : survey_.selection.named()) {
      if (survey_.catalog.contains(name) || was_followed(name)) continue;
      if (list_tables(sql_).views.contains(name))
        throw UsageError{fmt::format("{} is a view, which has no changes of its own", name.text()),
                         "list its tables, or make it a document: see docs/reference/documents.md"};
      throw UsageError{
          fmt::format("the source has no table {} that this account can see", name.text()),
          "correct its name, whose case counts; or " +
              survey_.server.lack_of("SELECT", backquoted(name)).fix};
    }
  }

  // The server checks the grant before it looks for the table.
  bool could_read(const TableName& name) try {
    sql_.query("SHOW CREATE TABLE " + backquoted(name));
    return true;
  } catch (const ServerError& error) {
    if (!error.is_denial() && !error.is_about_unknown_name()) throw;
    return !error.is_denial();
  }

  // Enters a stranger as a gone table. One that is gone already stands for its later namesakes too.
  void enter_stranger(const TableName& name, const Testimony::Stranger& stranger) {
    const auto found = ledger_.tables.find(stranger.relation);
    if (found == ledger_.tables.end() || stranger.commit < request_.memory.oldest_needed ||
        ledger_.was_given_up_after(name, stranger.commit) || !could_read(name))
      return;
    if (KnownTable& table = found->second; !table.followed_as) {
      ledger_.enter_columns(table, stranger.columns, stranger.key, stranger.commit);
      table.followed_as = name;
      table.gone_at = noticed_;
    }
    for (KnownTable& table : ledger_.tables | std::views::values) {
      if (table.followed_as == name && table.gone_at) table.gone_at = noticed_;
    }
  }

  // A log gets the changes of an earlier table of its name, though no survey found that one.
  [[nodiscard]] bool has_unseen_namesake(const KnownTable& table) const {
    return std::ranges::any_of(ledger_.freed, [&](const NameFreed& step) {
      return step.table == table.name && step.relation != table.relation &&
             step.at >= request_.memory.oldest_needed;
    });
  }

  // The server does not show a table to an account that has no grant on it.
  void warn_of_empty_patterns() {
    for (const TablePattern& pattern : survey_.source().tables) {
      const auto matches = [&](const auto& table) { return pattern.matches(table.first); };
      if (pattern.exact() || std::ranges::any_of(survey_.catalog, matches)) continue;
      survey_.warnings.push_back(
          {fmt::format("{} matches no table that this account can see", pattern.text()),
           "correct it, whose case counts, or grant the account SELECT on its database"});
    }
  }

  [[noreturn]] void refuse_all() const {
    if (!survey_.problems.empty())
      throw StopError{survey_.problems.front().cause, survey_.problems.front().fix};
    throw UsageError{"the lists of tables leave no table",
                     R"(add --table NAME, or tables = ["NAME"] under [source])"};
  }

  void add(const std::shared_ptr<Table>& shape, SurveyedTable table) {
    shape->id = survey_.tables.size();
    table.shape = shape;
    table.key = shape->key;
    survey_.tables.push_back(std::move(table));
  }

  std::optional<Problem> obstacle_in(const CatalogTable& table,
                                     const std::map<TableName, Cascade>& cascades) {
    const std::string alter = "ALTER TABLE " + backquoted(table.name);
    if (table.definition.empty()) return survey_.server.lack_of("SELECT", backquoted(table.name));
    if (table.is_versioned)
      return Problem{"it is system-versioned, so the binlog has its history as if it were rows",
                     alter + " DROP SYSTEM VERSIONING; which deletes that history,"};
    for (const CatalogColumn& column : table.columns) {
      if (!column.type())
        return Problem{fmt::format("column {} is of type {}, which cannot be read from the binlog",
                                   display_identifier(column.name), column.declared),
                       alter + " FORCE;"};
    }
    if (!table.is_transactional && table.key().empty())
      return Problem{
          "it has neither a key nor transactions, so it cannot be read at one point of the binlog",
          alter + " ENGINE = InnoDB;"};
    for (const TableName& parent : cascades | std::views::keys) {
      if (survey_.catalog.at(parent).definition.empty())
        return survey_.server.lack_of("SELECT", backquoted(parent));
    }
    const std::string fix = cascades.empty() || survey_.source().mends_cascades
                                ? ""
                                : statements_against_deletes(table);
    if (!fix.empty()) {
      return Problem{
          "a foreign key changes its rows when others are deleted, which the binlog does not show",
          R"(set cascades = "backfill" under [source], to read it again after such deletes; or have the application make those changes, and run: )" +
              fix};
    }
    const auto [filter, is_new] = filters_.try_emplace(table.name.schema);
    if (is_new) filter->second = survey_.server.filter_against(sql_, table.name.schema);
    return filter->second;
  }

  void describe(const CatalogTable& table) {
    const auto cascades = survey_.server.logs_cascades() ? std::map<TableName, Cascade>{}
                                                         : cascades_into(table, survey_.catalog);
    if (const auto obstacle = obstacle_in(table, cascades)) {
      const bool is_named = survey_.selection.named().contains(table.name);
      const TableProblem problem{
          table.name, fmt::format("{} is not followed: {}", table.name.text(), obstacle->cause),
          obstacle->fix + (is_named ? "" : " or add it to exclude_tables under [source]")};
      if (is_named && !was_followed(table.name)) throw StopError{problem.cause, problem.fix};
      survey_.problems.push_back(problem);
      return;
    }
    KnownTable& known = ledger_.enter(table, news_);
    known.cascades.clear();
    for (const auto& [parent, cascade] : cascades) {
      if (cascade.on_delete) known.cascades.insert("delete " + parent.sql());
      for (const std::string& column : cascade.on_update)
        known.cascades.insert(fmt::format("update {} {}", parent.sql(), column));
    }
    SurveyedTable described{.is_for_no_sink = !survey_.selection.lists(table.name)};
    if (known.followed_as && !known.gone_at) {
      described.drift = worse(drift_of(known), drift_from_above(cascades));
      if (known.followed_as != table.name) described.former_name = known.followed_as;
    } else if (has_unseen_namesake(known) && !was_followed(table.name)) {
      described.drift = Drift{.reason = "had another table under its name for a while",
                              .removal = Removal::Everywhere,
                              .uncertain = true};
    }
    if (!known.followed_as || known.gone_at ||
        (described.drift && described.drift->removal >= Removal::Everywhere))
      known.mended_at = noticed_;
    if (known.followed_as && known.followed_as != table.name)
      known.followed_before[*known.followed_as] = known.gone_at.value_or(noticed_);
    known.followed_as = table.name;
    known.gone_at.reset();
    for (const auto& [parent, cascade] : cascades)
      survey_.watches.emplace(parent, MySqlSurvey::Watch{survey_.tables.size(), cascade});
    add(survey_.selection.shape_of(known, survey_.server.dialect()), std::move(described));
  }

  [[nodiscard]] std::optional<Drift> drift_of(const KnownTable& table) const {
    std::optional<Drift> drift =
        find_drift(before_.tables.at(table.relation), table,
                   news_.contains(table.relation) ? &news_.at(table.relation) : nullptr);
    if (news_.contains(kEveryTable)) drift = worse(news_.at(kEveryTable).drift, drift);
    const auto suspicion = request_.testimony.suspicions.find(table.relation);
    if (suspicion != request_.testimony.suspicions.end() &&
        suspicion->second.commit >= table.mended_at)
      drift = worse(suspicion->second.drift, drift);
    return drift;
  }

  // A key that a table above has lost may have begun a cascade that the stream is not watched for.
  [[nodiscard]] std::optional<Drift> drift_from_above(
      const std::map<TableName, Cascade>& cascades) const {
    for (const TableName& name : cascades | std::views::keys) {
      const KnownTable* const above = ledger_.table_named(name);
      const auto news = above == nullptr ? news_.end() : news_.find(above->relation);
      if (news != news_.end() && news->second.has_dropped_constraint)
        return Drift{fmt::format("may have been changed by a foreign key that {} no longer has",
                                 name.text()),
                     Removal::Everywhere};
    }
    return std::nullopt;
  }

  // Adds a gone table for each former name, for log sinks that list only that name.
  void describe_former_names(KnownTable& table) {
    std::erase_if(table.followed_before, [this](const auto& former) {
      return former.second <= request_.memory.oldest_needed;
    });
    for (const auto& [name, until] : table.followed_before) {
      if (!survey_.selection.lists(name) || is_described(name)) continue;
      KnownTable then = table;
      then.followed_as = name;
      add(survey_.selection.shape_of(then, survey_.server.dialect()), {.gone_at = until});
    }
  }

  [[nodiscard]] bool is_described(const TableName& name) const {
    return std::ranges::any_of(
        survey_.tables, [&](const SurveyedTable& table) { return table.shape->name == name; });
  }

  // Describes a table that has been dropped, renamed out of the config, replaced or left out.
  void describe_gone(KnownTable& table) {
    const TableName name = table.followed_as.value_or(table.name);
    const bool is_replaced = is_described(name);
    const bool is_listed = survey_.selection.named().contains(name) && !is_replaced;
    const bool is_renamed = !table.is_dropped && table.name != name;
    if (!table.gone_at && is_replaced)
      survey_.replaced.push_back(survey_.selection.shape_of(table, survey_.server.dialect()));
    if (!table.gone_at && !is_replaced && (table.is_dropped || is_renamed))
      survey_.dropped.push_back(name);
    // A log goes on getting its changes under the name that is listed.
    table.gone_at = is_listed && is_renamed ? noticed_.next() : table.gone_at.value_or(noticed_);
    const bool is_owed = table.gone_at > request_.memory.oldest_needed;
    if (is_replaced || !survey_.selection.needs(name) || (!is_owed && !is_listed)) {
      if (!is_owed || !is_replaced) table.followed_as.reset();
      return;
    }
    if (is_listed && is_renamed) {
      survey_.problems.push_back(
          {name,
           fmt::format("{} is listed, and has been renamed to {}", name.text(), table.name.text()),
           "list it by its new name under [source], and run `tidemark reload`"});
    } else if (is_listed && table.is_dropped) {
      log::warn_once(fmt::format("{} is listed, and has been dropped", name.text()),
                     "once the logs have caught up, take it out of the config");
    }
    add(survey_.selection.shape_of(table, survey_.server.dialect()),
        {.is_for_no_sink = !survey_.selection.lists(name),
         .gone_at = is_owed ? table.gone_at : Lsn{}});
  }

  Connection& sql_;
  const SurveyRequest& request_;
  const Ledger& before_;
  const std::map<Oid, Ledger::News>& news_;
  MySqlSurvey& survey_;
  Ledger& ledger_;
  Lsn noticed_;
  // By database.
  std::map<std::string, std::optional<Problem>> filters_;
};

}  // namespace

void describe_tables(Connection& sql, const SurveyRequest& request, const Ledger& before,
                     const std::map<Oid, Ledger::News>& news, MySqlSurvey& survey) {
  TableDescriber{sql, request, before, news, survey}.run();
}

}  // namespace tidemark::mysql
