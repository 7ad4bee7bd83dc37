#include "transform/suspected_copies.h"

#include <fmt/core.h>

#include "config/inherited_rules.h"
#include "config/shape_plan.h"
#include "core/error.h"

namespace tidemark {
namespace {

std::optional<TableProblem> inheritance_problem(const SinkConfig& sink, const Table& table) {
  const std::string fix = inheritance_fix(table.name);
  if (const auto obstacle = inherited_obstacle(sink, table)) {
    return TableProblem{table.name,
                        fmt::format("sink {} is not sent a table: {}", sink.name, *obstacle),
                        fix + "; otherwise add it to exclude_tables under [source]"};
  }
  const auto notice = inheritance_notice(sink.shape, table);
  if (!notice) return std::nullopt;
  return TableProblem{table.name, fmt::format("sink {}: {}", sink.name, *notice), fix, true};
}

}  // namespace

std::optional<std::string> inherited_obstacle(const SinkConfig& sink, const Table& table) try {
  if (!table.originals.empty()) plan_shape(sink.shape, table, table);
  return std::nullopt;
} catch (const UnusableChange& refusal) {
  return std::string{refusal.explanation()};
} catch (const StopError&) {
  // A mistake in the sink's own rules, which its lane reports.
  return std::nullopt;
}

std::vector<TableProblem> inheritance_problems(const std::vector<SinkConfig>& sinks,
                                               const Survey& survey) {
  std::vector<TableProblem> problems;
  for (const SurveyedTable& table : survey.tables) {
    if (table.shape->originals.empty() || table.gone_at || table.is_for_no_sink) continue;
    for (const SinkConfig& sink : sinks) {
      if (!sink.tables.empty() && !table.shape->is_among(sink.tables)) continue;
      if (auto problem = inheritance_problem(sink, *table.shape))
        problems.push_back(std::move(*problem));
    }
  }
  return problems;
}

bool is_inheritance_warning(const TableProblem& problem) {
  return problem.is_followed && problem.fix == inheritance_fix(problem.table);
}

}  // namespace tidemark
