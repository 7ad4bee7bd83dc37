#include "cli/init/inventory.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <utility>

#include "cli/init/sensitive_names.h"
#include "core/error.h"
#include "core/time.h"
#include "sources/registry.h"

namespace tidemark::init {
namespace {

// Each estimate takes a connection of its own, so a large schema gets only those that are quick.
constexpr std::size_t kTablesAlwaysSized = 50;
constexpr Duration kTimeForSizes = std::chrono::seconds{5};
constexpr std::size_t kDocumentsSampled = 20;

TablePattern pattern_from(const std::string& text, const Naming& naming) {
  auto pattern = TablePattern::parse(text, naming);
  if (!pattern) broken_invariant("a quoted name is a pattern");
  return std::move(*pattern);
}

// Without --table that is all of the URL's database, but for Tidemark's own state and progress.
void choose_default_tables(SourceConfig& source) {
  if (!source.tables.empty()) return;
  // The other sources call a database a schema.
  const bool has_schemas = source_kind(source.endpoint.url).name == kPostgres;
  source.tables = {pattern_from(has_schemas ? "*.*" : "*", source.naming)};
  if (has_schemas)
    source.exclude_tables = {pattern_from("tidemark.state", {}),
                             pattern_from("tidemark.progress", {})};
}

// PostgreSQL's survey leaves nothing out if it could follow no table, as for a role that owns none.
bool would_block_writes(const Survey& survey, const Table& shape) {
  return !survey.is_published && shape.key.empty() && !shape.logs_whole_rows && !shape.partitioned;
}

bool may_hold_secret(const Column& column) {
  const TypeKind kind = column.type->kind;
  return kind != TypeKind::Bool && kind != TypeKind::UtcTimestamp && looks_sensitive(column.name);
}

void find_sensitive_columns(const Survey& survey, const Table& shape, FoundTable& found) {
  std::set<std::string> names;
  for (const Column& column : shape.columns) {
    if (may_hold_secret(column)) names.insert(column.name);
  }
  const auto is_sensitive = [&](const std::string& name) { return names.contains(name); };
  for (std::size_t i = 0; i < shape.columns.size(); ++i) {
    const Column& column = shape.columns[i];
    // A rule is refused if it leaves a column that is generated from a hidden one.
    if (!is_sensitive(column.name) &&
        std::ranges::none_of(survey.inputs_of(shape, column), is_sensitive))
      continue;
    if (std::ranges::count(shape.key, i) > 0) {
      found.sensitive_in_key.push_back(display_identifier(column.name));
    } else {
      found.sensitive.insert(display_identifier(column.name));
    }
  }
}

// A collection has no columns to judge, so the fields of its first documents stand in for them.
void look_inside(TableReader& reader, const Table& shape, FoundTable& found) {
  found.rows = reader.estimated_rows();
  const std::optional<std::size_t> document = shape.bson_column();
  if (!document) return;
  reader.read_after("", "", kDocumentsSampled, [&, column = *document](Row row) {
    add_sensitive_paths(row[column].text(), shape.columns[column].name, found.sensitive);
  });
}

// The problem as it reads beside the table's name, in a config that does not list the table.
Problem obstacle_from(const TableProblem& problem, const Survey& survey) {
  constexpr std::string_view kWayOut = "add it to exclude_tables under [source]";
  const std::string lead = problem.table.text() + " is not followed: ";
  std::string_view fix = problem.fix;
  if (fix.ends_with(kWayOut)) fix.remove_suffix(kWayOut.size());
  if (fix.ends_with(" or ")) fix.remove_suffix(4);
  const bool needs_publication =
      !survey.is_published && fix.find("ALTER PUBLICATION") != std::string_view::npos;
  return {problem.cause.substr(problem.cause.starts_with(lead) ? lead.size() : 0),
          fmt::format("{}{}", needs_publication ? "once this pipeline has run: " : "",
                      fix.empty() ? "none" : fix)};
}

class TableFinder {
 public:
  TableFinder(Config config, std::stop_token stop)
      : config_{std::move(config)}, wanted_{config_.source.tables}, stop_{std::move(stop)} {}

  std::vector<FoundTable> run() {
    // A source refuses a named table that it cannot follow, but reports one that a glob matches.
    std::vector<TablePattern> globs;
    for (const TablePattern& pattern : wanted_) {
      const auto name = pattern.exact();
      globs.push_back(name ? pattern_from(display_identifier(name->schema) + ".*", {}) : pattern);
    }
    survey(std::move(globs));
    // The source has the best words for what a glob passes over, such as a view or a misspelling.
    std::vector<TablePattern> missed = wanted_;
    std::erase_if(missed, [this](const TablePattern& pattern) {
      const auto name = pattern.exact();
      return !name || found_.contains(*name);
    });
    if (!missed.empty()) survey(std::move(missed));

    std::vector<FoundTable> tables;
    tables.reserve(found_.size());
    for (auto& [name, table] : found_) tables.push_back(std::move(table));
    return tables;
  }

 private:
  void survey(std::vector<TablePattern> patterns) {
    config_.source.tables = std::move(patterns);
    const auto source = make_source(std::make_shared<const Config>(config_), stop_);
    const std::shared_ptr<const Survey> survey = source->preview({});
    sizes_until_ = Clock::now() + kTimeForSizes;
    for (const SurveyedTable& table : survey->tables) {
      if (any_matches(wanted_, table.shape->name)) describe(*survey, table);
    }
    for (const TableProblem& problem : survey->problems) {
      if (!problem.is_followed && any_matches(wanted_, problem.table))
        found_[problem.table] = {problem.table, obstacle_from(problem, *survey)};
    }
  }

  void describe(const Survey& survey, const SurveyedTable& table) {
    const Table& shape = *table.shape;
    FoundTable& found = found_[shape.name] = {shape.name};
    if (would_block_writes(survey, shape)) {
      found.obstacle = {
          "it has no replica identity, so publishing it would fail updates and deletes",
          "give it a primary key, or " + whole_rows_fix(shape)};
      return;
    }
    for (const std::size_t column : table.key)
      found.key.push_back(display_identifier(shape.columns[column].name));
    find_sensitive_columns(survey, shape, found);
    const bool is_collection = shape.bson_column().has_value();
    const bool has_time = found_.size() <= kTablesAlwaysSized || Clock::now() < sizes_until_;
    // A reader needs a key. If it fails, the config only says less about the table.
    if (!shape.key.empty() && (is_collection || has_time))
      problem_in([&] { look_inside(*survey.reader(shape.id, stop_), shape, found); });
  }

  Config config_;
  std::vector<TablePattern> wanted_;
  std::stop_token stop_;
  Instant sizes_until_;
  std::map<TableName, FoundTable> found_;
};

}  // namespace

std::vector<FoundTable> find_tables(Config config, const std::stop_token& stop) {
  choose_default_tables(config.source);
  std::vector<FoundTable> tables = TableFinder{std::move(config), stop}.run();
  std::vector<Problem> obstacles;
  for (const FoundTable& table : tables) {
    if (!table.obstacle) return tables;
    obstacles.push_back(
        {fmt::format("{} cannot be followed: {}", table.name.text(), table.obstacle->cause),
         table.obstacle->fix});
  }
  refuse(obstacles);
  throw StopError{"the source has no such table", "correct --table, or the database in --source"};
}

std::vector<Problem> source_problems(Config config, const std::vector<FoundTable>& tables,
                                     const std::stop_token& stop) {
  SourceConfig& source = config.source;
  choose_default_tables(source);
  for (const FoundTable& table : tables) {
    if (!table.obstacle) continue;
    std::erase_if(source.tables,
                  [&](const TablePattern& one) { return one.exact() == table.name; });
    source.exclude_tables.push_back(pattern_from(table.name.sql(), source.naming));
  }
  return make_source(std::make_shared<const Config>(std::move(config)), stop)->check({}).problems;
}

}  // namespace tidemark::init
