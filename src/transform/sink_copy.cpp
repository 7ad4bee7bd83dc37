#include "transform/sink_copy.h"

#include <algorithm>

#include "sinks/sink.h"

namespace tidemark {

SinkCopy open_copy(const Config& config, const Survey& survey, const SinkConfig& sink,
                   TableId table, Notes notes, const std::stop_token& stop) {
  const Table& source = *survey.tables[table].shape;
  notes.save = [](const std::string&) {};
  SinkCopy copy{.shape = plan_shape(sink.shape, source, source)};
  const ShapePlan& plan = copy.shape;
  const auto rename = sink.rename.find(source.name);
  copy.rows = sink.sink->read_back(
      {.pipeline = config.name,
       .database = survey.database,
       .source = survey.id,
       .shared = sink.shared,
       .scratch_dir = config.source.spill_dir,
       .memory_budget = config.memory_budget,
       .notes = std::move(notes),
       .stop = stop},
      {plan.shaped, rename == sink.rename.end() ? std::nullopt : std::optional{rename->second}});
  const auto is_same_column = [&](std::size_t shaped, std::size_t column) {
    return plan.shaped == plan.source ||
           (plan.origins[shaped].column == column && !plan.origins[shaped].mask);
  };
  copy.has_source_keys = copy.rows && copy.rows->tells_keys() && !source.key.empty() &&
                         std::ranges::equal(plan.shaped->key, source.key, is_same_column);
  return copy;
}

std::string key_in_lookup_order(const SurveyedTable& table, std::string_view id) {
  if (!table.is_document()) return std::string{id};
  std::vector<Value> row(table.shape->columns.size());
  const std::vector<Value> values = unpack(id);
  for (std::size_t i = 0; i < values.size(); ++i) row[table.shape->key[i]] = values[i];
  return pack(row, table.key);
}

}  // namespace tidemark
