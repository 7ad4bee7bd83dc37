#include "transform/unheld_tables.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemark {

std::set<TableId> optional_tables(const Config& config, const SinkConfig& sink,
                                  const Survey& survey) {
  std::set<TableName> named;
  for (const std::vector<TablePattern>* const list : {&config.source.tables, &sink.tables}) {
    for (const TablePattern& pattern : *list) {
      if (const auto name = pattern.exact()) named.insert(*name);
    }
  }
  for (const auto& entry : sink.rename) named.insert(entry.first);
  const auto is_named = [&](const TableName& name) { return named.contains(name); };
  std::set<TableId> ids;
  for (const SurveyedTable& table : survey.tables) {
    const Table& shape = *table.shape;
    if (!table.is_document() && !is_named(shape.name) &&
        std::ranges::none_of(shape.ancestors, is_named))
      ids.insert(shape.id);
  }
  return ids;
}

std::vector<TableProblem> unheld_problems(const SinkConfig& sink, const Survey& survey,
                                          const SinkStatus& status) {
  std::vector<TableProblem> problems;
  problems.reserve(status.unheld.size());
  for (const auto& [id, why] : status.unheld) {
    const TableName& name = survey.tables[id].shape->name;
    problems.push_back(
        {name, fmt::format("sink {} is not sent {}: {}", sink.name, name.text(), why.cause),
         why.fix + "; otherwise give the sink a list of tables without it, or add it to "
                   "exclude_tables under [source], which stops it for every sink"});
  }
  return problems;
}

std::vector<TableProblem> unheld_problems(const SinkConfig& sink, const State& state) {
  const auto record = state.sinks.find(sink.name);
  return record == state.sinks.end() ? std::vector<TableProblem>{} : record->second.unheld;
}

SinkConfig without_tables(SinkConfig sink, const std::vector<TableProblem>& unheld) {
  for (const TableProblem& problem : unheld) sink.unheld.insert(problem.table);
  return sink;
}

std::vector<TableProblem> record_unheld(const std::vector<TableProblem>& unheld,
                                        SinkRecord& record) {
  std::vector<TableProblem> news;
  for (const TableProblem& problem : unheld) {
    if (std::ranges::count(record.unheld, problem) == 0) news.push_back(problem);
    // The copy misses changes from now on, so it must be read again whatever `snapshot` says.
    if (const auto copy = record.tables.find(problem.table); copy != record.tables.end())
      copy->second.state = CopyRecord::LeftOut{.was_incomplete = true};
  }
  record.unheld = unheld;
  return news;
}

}  // namespace tidemark
